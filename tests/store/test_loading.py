"""`fit` stores a file in one pass, and must leave what the daemon would have."""

import json

import numpy as np
import pytest

from cordstream.clock import wall_ms
from cordstream.config import parse_config
from cordstream.daemon.fitting import fit
from cordstream.store import Reader
from cordstream.store.checking import problems
from cordstream.transports.files import open_source
from cordstream.views.lookups import Found
from tests.support.daemons import profiles, schema_section, toml
from tests.support.data import cost, planted
from tests.support.nodes import ids_in_files

LEVELS, _ = planted(30_000, 10, 4)
PROFILES = [row | {"user": f"user{n:06}"} for n, row in enumerate(profiles(LEVELS, ts=1000))]


def fit_messages(folder, messages, **sections):
    config = parse_config(toml({"schema": schema_section(10), "model": {"segments": 4}} | sections))
    (file := folder / "in.jsonl").write_text("\n".join(map(json.dumps, messages)))
    with open_source(str(file), config, wall_ms()) as source:
        return fit(folder / "state", config, source, lambda *_: None)


@pytest.mark.parametrize("memory", [2**30, 100_000])
def test_a_second_file_updates_ignores_and_suppresses(tmp_path, monkeypatch, memory):
    monkeypatch.setattr("cordstream.store.spool._IN_MEMORY_BYTES", memory)
    fit_messages(tmp_path, PROFILES[:20_000])
    stale = [row | {"levels": [4] * 10, "ts": 999} for row in PROFILES[:25_000]]
    newer = [row | {"levels": [0] * 10, "ts": 1001} for row in PROFILES[100:200]]
    objectors = [{"user": row["user"], "suppress": True} for row in PROFILES[:100]]
    reported = fit_messages(tmp_path, [*newer, *PROFILES[20_000:], *objectors, *stale])

    expected = np.vstack([np.zeros((100, 10), np.uint8), LEVELS[200:]])
    with Reader(tmp_path / "state") as state:
        assert (problems(state), state.unfolded(), state.sweeping()) == ([], 0, False)
        assert state.connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        found = Found(state, [row["user"] for row in PROFILES])
    firsts = np.array([membership.segments[0].id for membership in found.memberships[100:]])
    assert found.memberships[:100] == [None] * 100
    np.testing.assert_array_equal(found.records["levels"][100:], expected)
    np.testing.assert_array_equal(found.records["published"]["first"][100:], firsts)
    assert reported == pytest.approx(cost(expected, firsts))
    assert ids_in_files(tmp_path / "state", "user") == {row["user"] for row in PROFILES[100:]}


def test_users_who_have_expired_leave_before_the_model_is_fitted(tmp_path, monkeypatch):
    with monkeypatch.context() as then:
        then.setattr("cordstream.clock.Clock.now_ms", lambda _: wall_ms() - 7_200_000)
        fit_messages(tmp_path, PROFILES[:1000])
    fit_messages(tmp_path, PROFILES[1000:1500], users={"expire_after": "1h"})
    with Reader(tmp_path / "state") as state:
        assert (problems(state), state.tree().users, state.folded_users()) == (
            [],
            500,
            500,
        )


def test_a_reader_does_not_keep_a_first_fit_from_working(tmp_path):
    with pytest.raises(ValueError, match="needs 50 users"):
        fit_messages(tmp_path, PROFILES[:3], model={"min_segment_users": 50})
    with Reader(tmp_path / "state") as state:
        fit_messages(tmp_path, PROFILES[:100])
        assert Found(state, ["user000007"]).one(0).model == 1
