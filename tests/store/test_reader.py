import numpy as np
import pytest

from cordstream.schema.batch import ERASE
from cordstream.schema.texts import Texts
from cordstream.store import Reader
from cordstream.store.checking import problems
from cordstream.store.writer import MAX_WAL_BYTES
from cordstream.views.lookups import Found


@pytest.mark.parametrize("small", [False, True])
def test_another_connection_sees_each_write_whether_folded_or_not(local, monkeypatch, small):
    if small:  # the index overflows, grows and falls behind, and folds stop halfway
        monkeypatch.setattr("cordstream.store.journal._LEAST_ROOM", 10)
        monkeypatch.setattr("cordstream.store.journal._MOST_ROWS_BEHIND", 100)
        monkeypatch.setattr("cordstream.store.folding._PAGES_AT_ONCE", 1)
    rng, expected = np.random.default_rng(0), {}
    users = np.array([f"u{n}" for n in range(30_000)])
    with Reader(local.folder) as reader:
        for _ in range(40):
            chosen = rng.choice(users, rng.choice([3, 20_000])).tolist()
            levels, erases = rng.integers(0, 5, (len(chosen), 10)), rng.random() < 0.2
            local.clock.seconds += 1
            local.put(chosen, levels, ERASE * erases)
            expected |= zip(
                chosen, [None] * len(chosen) if erases else levels.tolist(), strict=True
            )
            local.store.fold(rng.choice([1, 100_000]))
            asked = [*chosen[:50], *rng.choice(users, 200).tolist()]
            found = Found(reader, asked)
            levels = [
                m and row
                for m, row in zip(found.memberships, found.records["levels"].tolist(), strict=True)
            ]
            assert levels == [expected.get(user) for user in asked]
        scanned = [user for chunk in reader.scan() for user in chunk.ids.strings()]
        assert sorted(scanned) == sorted(user for user, row in expected.items() if row)


def test_the_journal_and_the_wal_stay_bounded_beside_a_constant_reader(local, monkeypatch):
    monkeypatch.setattr("cordstream.store.writer.MAX_JOURNAL_BYTES", 2**20)
    users, levels = [f"user-{n:0100}" for n in range(20_000)], np.zeros((20_000, 10))
    with Reader(local.folder) as reader:
        for _ in range(50):
            with reader.reading():  # open during every commit
                local.put(users, levels)
            local.node.maintenance.step(consumed=True, behind=True, commit=local.node.role.commit)
            assert local.store.progress.unfolded_bytes <= 2**20
            assert local.store.wal_bytes() <= MAX_WAL_BYTES


def test_a_fold_that_a_crash_cuts_short_is_done_again_and_counts_nobody_twice(local, monkeypatch):
    monkeypatch.setattr("cordstream.store.folding._PAGES_AT_ONCE", 1)
    users, rng = [f"u{n}" for n in range(30_000)], np.random.default_rng(0)
    local.put(users, rng.integers(0, 5, (len(users), 10)))
    local.wait()
    local.put(users, levels := rng.integers(0, 5, (len(users), 10)))
    local.put(users[:10_000], levels[:10_000], ERASE)
    waiting = local.store.unfolded()
    local.store.fold(1)
    assert (local.store.unfolded(), local.store.users < len(users)) == (waiting, True)

    assert local.store.removals == 0  # their ids are still in the journal, so no scrub may count

    local.restart()
    assert problems(local.store) == []
    assert local.wait().summary.users == 20_000
    assert problems(local.store) == []
    assert local.levels(*users) == [None] * 10_000 + levels[10_000:].tolist()


def test_counts_too_large_for_a_byte_survive_a_restart(local):
    local.put([f"u{n}" for n in range(70_000)], np.zeros((70_000, 10)))
    local.wait(), local.restart()
    assert local.store.summary.tree.entries.histograms.max() == 70_000


def test_the_writer_reads_no_page_for_a_stranger_and_takes_no_user_for_one(local):
    def find(prefix):
        ids = Texts.of(f"{prefix}{n}" for n in range(3000))
        return local.store.find_users(local.store.layout.identities(ids)).ids.strings()

    def put(prefix):
        local.put(users := [f"{prefix}{n}" for n in range(3000)], np.ones((3000, 10)))
        return users

    paged, _, journalled = put("paged"), local.store.fold_all(), put("journalled")
    for _ in range(local.store.addresses.shard_count):
        assert find("paged") == paged
    later = put("later")
    local.store.fold_all()
    assert (find("paged"), find("journalled"), find("later")) == (paged, journalled, later)
    local.store.connection.set_trace_callback((statements := []).append)
    assert set(find("stranger")) == {""}
    assert sum("FROM pages" in statement for statement in statements) <= 1  # of 12 without the bits
