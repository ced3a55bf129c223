"""An audience over time: as users change, through restarts, and when what it names goes away."""

from unittest.mock import patch

import numpy as np
import pytest

from cordstream.commands.definitions import (
    DeleteAudience,
    EstimateAudience,
    PinModel,
    PutAudience,
    Refine,
)
from cordstream.schema.audiences import Brief
from cordstream.schema.errors import RequestError
from cordstream.store.backups import backup, restore
from cordstream.views.audiences import describe_audience
from tests.support.data import LEVELS, planted


def put(node, id, rule):
    return node.run(PutAudience(id, Brief(rule=rule)))


def audiences_of(node, *users):
    return [membership.audiences for membership in node.memberships(*users)]


def test_a_reader_enters_with_a_click_and_leaves_by_fading_or_by_silence(local):
    local.restart(model={"min_segment_users": 1}, events={"half_life": "1h"})
    put(local, "fans", "t1 >= medium"), put(local, "recent", "last_seen < 30m")
    local.click({"user": "ann", "topic": "t1"})
    assert audiences_of(local, "ann") == [["recent"]]
    local.click({"user": "ann", "topic": "t1"})
    assert audiences_of(local, "ann") == [["fans", "recent"]]
    local.wait(3 * 3600)
    for n in range(4):  # others' views move the stream's clock on
        local.click({"user": f"other-{n}", "topic": "t2"})
        local.wait()
    assert audiences_of(local, "ann") == [[]]
    assert [describe_audience(local.store, id).users for id in ("fans", "recent")] == [0, 4]


def test_a_small_audience_is_served_only_while_it_has_enough_users(local):
    fans = np.full((60, 10), 4)
    local.put(range(49), fans[:49])
    assert audiences_of(local, 0) == [None]
    assert (put(local, "fans", "t0 > no")["served"], audiences_of(local, 0)) == (False, [[]])
    local.put(range(60), fans)
    local.wait()
    assert audiences_of(local, 0) == [["fans"]]
    local.put(range(1, 12), fans[:11] * 0)
    local.wait()
    assert (describe_audience(local.store, "fans").users, audiences_of(local, 0)) == (49, [[]])
    local.run(DeleteAudience("fans"))
    assert audiences_of(local, 0) == [None]


def test_it_outlives_a_backup_and_a_rename_and_reports_what_is_gone(local, tmp_path):
    local.restart(model={"segments": 2})
    local.put(range(600), planted(600, 10, 3)[0])
    local.run(Refine())
    local.restart(model={"segments": 3})
    local.run(Refine())
    newest = max(local.store.model.ids)
    put(local, "a", "t0 > no or t9 = no"), put(local, "b", f"not segment({newest})")
    local.run(PutAudience("c", Brief(seeds=[*range(100)], reach=0.5)))
    before = audiences_of(local, *range(600))
    backup(local.folder, tmp_path / "backup")
    local.run(DeleteAudience("a"))
    local.close()
    restore(local.folder, tmp_path / "backup")
    topics = [{"name": "first one", "was": "t0"}, *(f"t{t}" for t in range(9, 0, -1))]
    local.restart(schema={"levels": LEVELS, "topics": topics})
    assert audiences_of(local, *range(600)) == before
    assert describe_audience(local.store, "a").rule == '"first one" > no or t9 = no'
    assert not local.wait().audience_problems

    local.run(PinModel(1))
    local.restart(schema={"topics": topics[:1] + topics[2:]})
    local.restart(schema={"topics": topics})
    gone = "the topic 't9' has been removed"
    problems = {"a": gone, "b": f"segment {newest} has ended", "c": gone}
    assert local.wait().audience_problems == problems
    assert describe_audience(local.store, "b").users == 0


def test_ids_and_their_number_have_limits(local):
    put(local, "Fans", "core")
    for id, message in (
        ("fans", "could not tell"),
        ("a b", "letters, digits"),
        ("x" * 41, "1 to 40"),
    ):
        with pytest.raises((RequestError, ValueError), match=message):
            put(local, id, "core")
    with patch("cordstream.audiences.editing.MAX_AUDIENCES", 1):
        assert put(local, "Fans", "not core")["rule"] == "not core"
        with pytest.raises(RequestError, match="delete one"):
            put(local, "more", "core")


def test_intervals_cover_the_truth_95_times_in_100(local):
    levels = np.random.default_rng(0).integers(0, 5, (30_000, 10), np.uint8)
    local.put(range(len(levels)), levels)
    local.wait()
    exact = local.run(EstimateAudience(Brief(rule="t0 = no")))
    assert [exact[key] for key in ("low", "users", "high")] == [np.sum(levels[:, 0] == 0)] * 3
    rng, covered = np.random.default_rng(1), []
    with patch("cordstream.views.audiences._SAMPLE_USERS", 3000):
        for _ in range(300):
            topics, ranks = rng.choice(10, rng.integers(2, 5), replace=False), rng.integers(0, 5, 4)
            rule = " and ".join(f"t{t} = {rank}" for t, rank in zip(topics, ranks, strict=False))
            found = local.run(EstimateAudience(Brief(rule=rule)))
            truth = (levels[:, topics] == ranks[: len(topics)]).all(axis=1).sum()
            covered.append(found["low"] <= truth <= found["high"])
    assert 0.92 <= np.mean(covered) <= 0.98
