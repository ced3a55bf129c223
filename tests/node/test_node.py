"""What happens to users over time, on a real state and a clock that the tests move."""

import numpy as np
import pytest

from cordstream.commands.definitions import (
    CompareModel,
    PinModel,
    Refine,
    RefineOnTimer,
    RenameSegment,
    ResumeExpiry,
    Unpin,
)
from cordstream.schema.batch import ERASE
from cordstream.schema.errors import RequestError
from cordstream.store import seed_state
from cordstream.store.checking import problems
from tests.support.data import planted
from tests.support.nodes import LocalNode, ids_in_files

DAY = 86_400
LEVELS, LABELS = planted(4000, 10, 4)
USERS = [f"user{n:06}" for n in range(len(LEVELS))]


def profile(rank, **fields):
    return {"levels": [rank] * 10, **fields}


def test_the_newest_ts_wins_and_a_tie_goes_to_the_later_arrival(local):
    local.send(("a", profile(1, ts=50)), ("a", profile(2, ts=40)), ("b", profile(1, ts=50)))
    local.wait()
    local.restart()
    local.send(("a", profile(3, ts=49)), ("b", profile(3, ts=50)), ("c", profile(4, ts=1)))
    assert local.levels("a", "b", "c") == [[1] * 10, [3] * 10, [4] * 10]
    assert local.metrics.totals()["stale"] == 1


def test_a_profile_dated_ahead_neither_resists_nor_undoes_an_erasure(local):
    then = local.clock.now_ms()
    local.send(("a", profile(1, ts=then + 3_600_000)))
    local.wait()
    local.send(("a", None), ("a", profile(2, ts=then)))
    assert local.levels("a") == [None]
    local.wait()
    local.send(("a", profile(3)))
    assert local.levels("a") == [[3] * 10]


def test_suppression_outlasts_restarts_until_it_is_lifted(local):
    local.send(("user000001", profile(1)), ("user000001", {"suppress": True}))
    local.wait(60)
    local.restart()
    local.send(("user000001", None), ("user000001", profile(2)))
    assert local.levels("user000001") == [None]
    assert not ids_in_files(local.folder, "user")
    local.send(("user000001", {"suppress": False}), ("user000001", profile(3)))
    assert local.levels("user000001") == [[3] * 10]


def test_one_user_sent_a_million_times_moves_no_centroid(local):
    local.put(USERS, LEVELS)
    local.run(Refine())
    histogram, centroids = (
        local.store.summary.tree.points().histogram,
        local.store.model.centroids,
    )
    for _ in range(100):
        local.put(USERS[:1] * 10_000, np.vstack([planted(9999, 10, 9)[0], LEVELS[:1]]))
        local.wait(steps=1)
    assert local.run(Refine()) == {"model": 1}
    np.testing.assert_allclose(local.store.summary.tree.points().histogram, histogram)
    np.testing.assert_allclose(local.store.model.centroids, centroids, atol=1e-4)


def test_erased_ids_leave_every_file_within_a_minute_under_load(local):
    rng, users = np.random.default_rng(0), np.array([f"user{n:06}" for n in range(60_000)])
    staying = users[::2]
    for part in np.split(rng.permutation(users), 60):
        local.put(part, LEVELS[: len(part)])
        local.wait(rng.choice([0, 1]), steps=1)
    local.put(users, LEVELS[rng.integers(0, 4000, len(users))])
    local.put(users[1::2], np.zeros((30_000, 10)), ERASE)
    for _ in range(45):  # never a quiet moment
        local.put(rng.choice(staying, 300), LEVELS[:300])
        local.clock.seconds += 1
        local.node.maintenance.step(consumed=True, behind=True, commit=local.node.role.commit)
    assert ids_in_files(local.folder, "user") == set(staying)


@pytest.mark.parametrize("erases", [False, True])
def test_only_a_removal_makes_folding_delay_input(local, monkeypatch, erases):
    monkeypatch.setattr("cordstream.node.maintenance.folding._PIECE_BYTES", 2**12)
    local.put(USERS, LEVELS), local.wait()
    local.put(USERS, LEVELS[::-1]), local.put(USERS[:1], LEVELS[:1], ERASE * erases)
    for _ in range(4):  # too few steps to fold in time
        local.clock.seconds += 10
        local.node.maintenance.step(consumed=True, behind=False, commit=local.node.role.commit)
    assert (local.store.unfolded() == 0) == erases


def test_users_expire_by_when_they_were_last_received(local):
    local.restart(users={"expire_after": "30d"})
    local.send(("old", profile(1, ts=1)), ("again", profile(1)))
    local.wait(20 * DAY)
    local.send(("again", profile(1)))
    local.wait(9 * DAY)
    assert local.wait().users == 2
    local.clock.seconds += DAY
    assert local.levels("old", "again") == [None, [1] * 10]  # at once, before any sweep
    assert local.wait(60).summary.users == 1


@pytest.mark.parametrize("while_stopped", [False, True])
def test_a_clock_jump_of_ten_years_pauses_expiry(local, while_stopped):
    local.restart(users={"expire_after": "30d"})
    local.put(USERS, LEVELS)
    local.wait()
    local.clock.jump_s = 3650 * DAY
    assert local.levels(USERS[0]) != [None]
    if while_stopped:
        local.restart()
    local.send(("stamped in the future", profile(1)))
    local.wait(3600)
    local.restart()
    status = local.wait(3600)
    assert (status.users, status.expiry_paused) == (4001, True)

    local.clock.jump_s = 0
    assert not local.wait(60).expiry_paused
    local.send(("stamped in the future", profile(2)))
    assert local.levels("stamped in the future") == [[2] * 10]

    local.clock.jump_s = 3650 * DAY
    local.wait(60)
    local.run(ResumeExpiry())
    assert local.wait(60).users == 0


def test_the_summary_is_renewed_when_its_radius_outgrows_the_data(local):
    local.restart(summary={"max_entries": 128})
    local.put(USERS, np.random.default_rng(0).integers(0, 5, LEVELS.shape))
    assert local.wait().summary.radius > 5
    local.put(USERS, np.eye(10)[np.arange(4000) % 10])
    summary = local.wait().summary
    assert (summary.radius, summary.entries, summary.users) == (0, 10, 4000)
    assert problems(local.store) == []


def test_republishing_is_measured_from_what_was_last_sent_and_resumes(local, monkeypatch):
    monkeypatch.setattr("cordstream.node.maintenance.sweeping._USERS_AT_ONCE", 200)
    local.put(USERS, LEVELS)
    local.run(Refine())
    local.put([f"new{n}" for n in range(600)], np.minimum(LEVELS[LABELS == 0][:600] + 1, 4))
    local.restart(model={"segments": 4, "weight_tolerance": 0.03})
    before = local.everyone()
    local.node.jobs.start(local.node.execute(RefineOnTimer()))
    while local.store.model.version == 1:
        local.node.step()
        local.clock.seconds += 0.1
    cursor = local.store.progress.sweep.cursor
    local.restart()
    assert (local.store.model.version, local.store.progress.sweep.cursor) == (2, cursor)
    assert local.store.progress.sweep.shards_left > 32
    local.wait()

    sent = 0
    for user, record in local.everyone().items():
        [now], was = (
            local.store.model.score(record["levels"][None].copy()).rows,
            before[user]["published"],
        )
        moved = any(now[f] != was[f] for f in ("first", "second", "core"))
        moved |= abs(int(now["weight"]) - int(was["weight"])) > 300
        moved |= (now["weight"] <= 7500) != (was["weight"] <= 7500)  # it crossed `min_weight`
        assert record["published"] == (now if moved else was)
        sent += moved
    assert 0 < sent < 2000


def test_pinning_rolling_back_and_naming(local):
    with pytest.raises(RequestError, match="no model yet"):
        local.run(PinModel())
    local.put(USERS[:3000], LEVELS[LABELS < 3][np.arange(3000) % 2900])
    local.run(Refine())
    assert local.run(RenameSegment(2, "Gardeners")) == {"id": 2, "name": "Gardeners"}
    local.put(USERS[3000:], LEVELS[LABELS == 3][np.arange(1000) % 900])
    assert (local.run(Refine()), local.store.model.ids) == ({"model": 2}, [1, 2, 3, 4])
    assert local.run(CompareModel(1))["moved_users"] == 1000

    assert local.run(PinModel(1)) == {"model": 3}
    local.restart()
    assert (local.run(Refine()), local.store.model.ids) == ({"model": 3}, [1, 2, 3])
    local.run(Unpin())
    local.run(Refine())
    assert local.store.model.ids == [1, 2, 3, 4]
    assert local.store.catalogue.name(local.store.model, 2) == "Gardeners"
    assert [(e.model, e.kind, e.segment) for e in local.store.catalogue.lineage[3:]] == [
        (2, "birth", 4),
        (3, "retirement", 4),
        (4, "return", 4),
    ]


def test_a_seeded_model_outlives_the_first_few_users(local, tmp_path):
    local.put(USERS, LEVELS)
    local.run(Refine())
    seed_state(tmp_path / "seeded", local.store.model, local.store.checkpoint)
    seeded = LocalNode(tmp_path / "seeded")
    seeded.put(USERS[:60], LEVELS[:60])
    assert seeded.run(RefineOnTimer()) == {"model": 1}
    assert seeded.store.model.ids == [1, 2, 3, 4]
    seeded.close()
