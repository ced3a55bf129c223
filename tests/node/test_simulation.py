from collections import Counter

import pytest

from cordstream.node.pipeline import Pipeline
from tools.simulation.faults import POINTS
from tools.simulation.world import simulate


def test_the_guarantee_holds_whatever_strikes_wherever():
    struck = sum(map(simulate, [*range(300), 606]), Counter())
    faults = {f"{kind} at {point}" for kind in ("crash", "error") for point in POINTS}
    assert set(struck) >= {*faults, "a replaced worker was fenced", "wipe", "compact"}


def test_a_swapped_commit_order_is_caught(monkeypatch):
    def store_first(self, step, publish=None):
        self.save(step, published=publish is not None)
        if publish:
            publish(step)

    monkeypatch.setattr(Pipeline, "commit", store_first)
    with pytest.raises(AssertionError):
        list(map(simulate, range(1, 100)))
