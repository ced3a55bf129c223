"""With default settings, segments change only when their audience does."""

import numpy as np
import pytest

from tests.support.streams import journey_by_week, msnbc_in_a_window


@pytest.mark.parametrize("stream", [journey_by_week, msnbc_in_a_window])
@pytest.mark.parametrize("seed", range(2))
def test_a_real_stream_moves_few_users_and_still_welcomes_a_new_audience(stream, seed):
    audience, moved = stream(seed)
    assert np.median(moved) < 0.01
    assert max(moved) <= 0.1
    assert 20 <= len(audience.model.ids) <= 32

    old, before = audience.levels, audience.firsts()
    new = np.zeros((len(old) // 25, old.shape[1]), np.uint8)
    new[:, -3:] = np.random.default_rng(0).integers(3, 5, (len(new), 3))
    audience.add(new)
    audience.refine()
    [segment] = set(audience.firsts(new))
    assert segment not in before
    assert np.mean(audience.firsts(old) == segment) < 0.005
    assert np.mean(audience.firsts(old) == before) >= 0.9
