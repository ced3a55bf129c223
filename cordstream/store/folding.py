"""Folding a shard's journal into its pages.

The fold is where each change meets the record that it replaces, so it is also where the summary
retracts the one and absorbs the other.
"""

from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array
from cordstream.model.summary import Summary
from cordstream.records.keys import KeyIndex
from cordstream.records.packing import Packed
from cordstream.records.record import count_removals, is_profile
from cordstream.records.users import Users
from cordstream.store.database import to_json
from cordstream.store.pages import Pages
from cordstream.store.reader import Reader

_PAGES_AT_ONCE = 128


class Piece(NamedTuple):
    """What one part of a fold did."""

    left: Array  # the profiles that were replaced or removed
    joined: Array
    page_bytes: int


class Fold:
    """One shard's, a few pages at a time. Each piece may be committed with the summary and census.

    The journal rows go only at the end. Until then readers prefer them to the pages, and after a
    crash they are folded again, which changes nothing.
    """

    def __init__(self, store: Reader, shard: int, summary: Summary) -> None:
        self._store, self.shard, self._summary = store, shard, summary
        self._last_seq, packed = store.journal_range()[1], store.journalled(shard)
        journalled, self.journal_bytes = store.unpack(packed), int(packed.sizes.sum())
        self.journal_records = len(packed)
        self._changes, self._starts = (
            by_address(store, journalled.latest()),
            page_starts(store, shard),
        )
        self.removals = count_removals(journalled.records)
        addresses = store.addresses.of(self._changes.records)
        self._page_of = np.searchsorted(self._starts, addresses, "right") - 1
        self._pages = np.unique(self._page_of) if self.divisible else np.arange(len(self._starts))

    @property
    def divisible(self) -> bool:
        """A shard that the summary lacks must join it whole, in one transaction."""
        return self.shard in self._summary.shards

    @property
    def done(self) -> bool:
        return not len(self._pages)

    def next_piece(self) -> Piece:
        store, size = self._store, -(-len(self._pages) // -(-len(self._pages) // _PAGES_AT_ONCE))
        pages, self._pages = self._pages[:size], self._pages[size:]
        new = self._changes[slice(*np.searchsorted(self._page_of, [pages[0], pages[-1] + 1]))]
        merged, left = merge(store, self.shard, self._starts[pages], new, self._summary)
        written = Pages.of(merged, self._starts[pages], store.addresses)
        if self.done:
            query = "DELETE FROM journal WHERE shard = ? AND seq <= ?"
            store.connection.execute(query, [self.shard, self._last_seq])
            self._summary.shards.add(self.shard)
        return Piece(left, new.profiles().records, written.write(store.connection))


def by_address(store: Reader, users: Users) -> Users:
    return users[np.argsort(store.addresses.of(users.records))]


def page_starts(store: Reader, shard: int) -> Array:
    """The first is the shard's own, whether or not a page is stored there."""
    first, end = store.addresses.start(shard), store.addresses.start(shard + 1)
    query = "SELECT address FROM pages WHERE address > ? AND address < ?"
    return np.array([first, *(at for (at,) in store.connection.execute(query, [first, end]))])


def merge(
    store: Reader, shard: int, starts: Array, new: Users, summary: Summary
) -> tuple[Packed, Array]:
    """These pages' users with new ones over them, all in order of address and in the summary.

    Also returns the profiles that were replaced. Those who stay as they are stay packed.
    """
    query = "SELECT records, ids FROM pages WHERE address IN (SELECT value FROM json_each(?))"
    old = store.packed(store.connection.execute(query, [to_json(starts.tolist())]))
    if not len(old):
        return _absorbed(new.present(), summary).packed(), new.records[:0]
    successors = KeyIndex.of_rows(new.identities).get(old.identities)
    leaving, staying = np.flatnonzero(successors >= 0), np.flatnonzero(successors < 0)
    replaced = store.unpack(old[leaving]).records
    left = replaced.compress(is_profile(replaced))
    if shard in summary.shards:
        _exchange(left, new.records, successors[leaving[is_profile(replaced)]], summary)
    both = Packed.concatenate([old[staying], new.present().packed()])
    merged = both[np.argsort(store.addresses.of(both.identities), kind="stable")]
    if shard not in summary.shards:
        merged = _absorbed(store.unpack(merged), summary).packed()
    return merged, left


def _absorbed(users: Users, summary: Summary) -> Users:
    users.records["entry"][is_profile(users.records)] = summary.absorb(users.profiles().records)
    return users


def _exchange(left: Array, new: Array, heirs: Array, summary: Summary) -> None:
    """A user whose levels stay the same, as when they are published again, keeps their entry."""
    joining = is_profile(new)
    same = joining[heirs] & (left["levels"] == new["levels"][heirs]).all(axis=1)
    new["entry"][heirs[same]], joining[heirs[same]] = left["entry"][same], False
    summary.retract(left.compress(~same))
    new["entry"][joining] = summary.absorb(new.compress(joining))
