"""An erasure wins over all that came before it, whatever the clocks say, and stays won."""

import pytest

from cordstream.profiles.pseudonyms import pseudonyms
from cordstream.schema.texts import Texts
from cordstream.schema.units import Secret
from cordstream.store.backups import backup, restore
from tests.node.test_node import DAY, profile

KEY = "k" * 16


@pytest.mark.parametrize("ahead_s", [20, 120, 80_000])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_profile_dated_ahead_is_erased_and_no_replay_revives_it(local, ahead_s, restarts):
    ahead = profile(1, ts=local.clock.now_ms() + 1000 * ahead_s)
    local.send(("a", ahead))
    local.wait()
    local.send(("a", None))
    for pause_s in (0, ahead_s - 1, 1, DAY):  # at once, at its own time, and long after
        local.wait(pause_s)
        if restarts:
            local.restart()
        local.send(("a", ahead))
        assert local.levels("a") == [None]


def test_a_user_can_return_at_once_and_the_erased_profile_still_cannot(local):
    ahead = profile(1, ts=local.clock.now_ms() + 120_000)
    local.send(("a", ahead), ("a", None))
    local.wait()
    local.send(("a", profile(2)))
    local.wait()
    local.restart()
    local.send(("a", profile(3)), ("a", ahead))
    assert local.levels("a") == [[3] * 10]


def test_a_tombstone_stamped_early_erases_what_it_follows(local):
    now_ms = local.clock.now_ms()
    earlier, later = profile(1, ts=now_ms - 1000), profile(2, ts=now_ms)
    local.send(("a", earlier), ("a", later))
    local.send(("a", None), sent=now_ms - 5000)
    local.send(("a", earlier), ("a", later))
    assert local.levels("a") == [None]


def test_a_suppression_from_a_clock_days_ahead_takes_effect(local):
    local.send(("a", profile(1)), ("a", {"suppress": True, "ts": 2**50}))
    assert local.levels("a") == [None]


def test_the_expiry_of_a_user_who_returned_does_not_forget_their_erasure(local):
    local.restart(users={"expire_after": "30d"})
    old = profile(1, ts=local.clock.now_ms() - 1)
    local.send(("a", old), ("a", None), ("a", profile(2)))
    for _ in range(6):
        local.wait(6 * DAY)
    local.send(("a", old))
    assert local.wait().users == 0


def test_a_restore_repeats_an_erasure_that_is_dated_before_the_profile(local, tmp_path):
    ahead = profile(1, ts=local.clock.now_ms() + 20_000)
    local.send(("a", ahead), ("b", profile(1)), ("b", None), ("b", profile(2)))
    backup(local.folder, tmp_path / "backup.db")
    local.send(("a", None))
    local.close()
    assert restore(local.folder, tmp_path / "backup.db") == 1
    local.restart()
    local.send(("a", ahead))
    assert local.levels("a", "b") == [None, [2] * 10]


def test_either_id_erases_or_suppresses_a_pseudonymous_user(local):
    local.restart(events={"key": KEY})
    hashed = pseudonyms(Texts.of(["10.0.0.1", "10.0.0.2", "10.0.0.3"]), Secret(KEY)).strings()
    local.send(*((user, profile(1)) for user in hashed))
    local.send(("10.0.0.1", None), (hashed[1], None), ("10.0.0.3", {"suppress": True}))
    local.wait()
    local.send((hashed[2], profile(1)))
    assert local.levels(*hashed) == [None] * 3
    local.send(("10.0.0.3", {"suppress": False}), (hashed[2], profile(2)))
    assert local.levels(hashed[2]) == [[2] * 10]


def test_one_profile_dated_ahead_puts_nobody_else_in_doubt_after_a_restart(local, monkeypatch):
    now_ms = local.clock.now_ms()
    local.send(("ahead", profile(1, ts=now_ms + 7_200_000)))
    local.restart()
    local.wait()
    asked, find = [], local.store.find
    monkeypatch.setattr(local.store, "find", lambda keys: asked.append(len(keys)) or find(keys))
    local.send(*((user, profile(2)) for user in ["ahead", *map(str, range(100))]))
    assert asked == [1]
    assert local.levels("ahead", "7") == [[1] * 10, [2] * 10]
