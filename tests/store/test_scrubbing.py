import numpy as np
import pytest

from cordstream.schema.batch import ERASE
from cordstream.store import Reader
from cordstream.store.checking import problems
from cordstream.views.lookups import Found
from tests.support.nodes import ids_in_files


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr("cordstream.store.scrubbing._PIECE_BYTES", 20_000)


class Traffic:
    """Small batches, which make the small rows that SQLite moves about."""

    def __init__(self, local):
        self.local, self.levels, self._rng = local, {}, np.random.default_rng(0)

    def send(self, prefix):
        users = [f"{prefix}{n:06}" for n in self._rng.choice(20_000, 200, replace=False)]
        levels = self._rng.integers(0, 5, (len(users), 10))
        self.local.clock.seconds += 0.01
        self.local.put(users, levels)
        self.levels |= zip(users, levels.tolist(), strict=True)

    def erase_among_others(self):
        """The erasures get folded, and the journal never empties."""
        store = self.local.store
        for _ in range(30):
            self.send("gone"), self.send("kept"), store.fold(1)
        gone = [user for user in self.levels if user.startswith("gone")]
        self.local.put(gone, [self.levels.pop(user) for user in gone], ERASE)
        last = store.journal_range()[1]
        while store.journal_range()[0] <= last:
            self.send("kept"), store.fold(1)

    def is_served_by(self, reader):
        return Found(reader, [*self.levels]).records["levels"].tolist() == [*self.levels.values()]


def advance(store, pieces):
    with store.transaction():
        return next(pieces, False)


def test_users_come_and_are_folded_between_the_pieces_of_a_scrub(local):
    (traffic := Traffic(local)).erase_among_others()
    store, pieces, count = local.store, local.store.rewriting(), 0
    with Reader(local.folder) as reader:
        while advance(store, pieces):
            traffic.send("kept"), store.fold(1)
            assert traffic.is_served_by(reader)
            count += 1
    assert count > 20
    assert store.empty_wal()
    assert not ids_in_files(local.folder, "gone")
    assert problems(store) == []


@pytest.mark.parametrize("table", ["fresh_journal", "used_journal"])
def test_a_crash_in_a_scrub_loses_nobody_and_the_next_scrub_tidies_up(local, table):
    (traffic := Traffic(local)).erase_among_others()
    pieces = local.store.rewriting()
    while table not in local.store.database.table_names():
        assert advance(local.store, pieces)
    local.restart()
    assert traffic.is_served_by(local.store)
    local.wait(steps=80)
    assert table not in local.store.database.table_names()
    assert not ids_in_files(local.folder, "gone")
    assert problems(local.store) == []


def test_the_journal_never_uses_a_number_twice(local):
    (traffic := Traffic(local)).send("kept")
    last = local.store.journal_range()[1]
    local.store.fold_all(), local.store.scrub(), traffic.send("kept")
    assert local.store.journal_range()[0] == last + 1
