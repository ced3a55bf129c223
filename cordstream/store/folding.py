"""Folding a shard's journal into its pages.

The fold is where each change meets the record that it replaces, so it is also where the summary
retracts the one and absorbs the other.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.engine.keys import KeyIndex
from cordstream.engine.summary import Summary, recount
from cordstream.engine.users import EXPIRED, Users
from cordstream.schema.batch import PROFILE
from cordstream.store.pages import Pages
from cordstream.store.reader import Reader

_PAGES_AT_ONCE = 256


class Folded(NamedTuple):
    counts: dict[int, int]  # the home's census afterwards
    page_bytes: int  # rewritten
    removals: int


def fold(store: Reader, shard: int, summary: Summary, counts: dict[int, int]) -> Folded:
    """Call this in a write transaction that also saves the summary and the census."""
    connection, addresses = store.connection, store.addresses
    changes, starts = by_address(store, store.journalled(shard).latest()), page_starts(store, shard)
    page_of = np.searchsorted(starts, addresses.of(changes.records), "right") - 1
    touched = np.unique(page_of) if shard in summary.shards else np.arange(len(starts))
    page_bytes = 0
    for at in range(0, len(touched), _PAGES_AT_ONCE):
        pages = touched[at : at + _PAGES_AT_ONCE]
        new = changes[slice(*np.searchsorted(page_of, [pages[0], pages[-1] + 1]))]
        merged, left = merge(store, shard, starts[pages], new, summary)
        counts = recount(counts, left, new.profiles().records)
        page_bytes += Pages.of(merged, starts[pages], store.layout, addresses).write(connection)
    connection.execute("DELETE FROM journal WHERE shard = ?", [shard])
    summary.shards.add(shard)
    return Folded(counts, page_bytes, int(np.count_nonzero(changes.records["kind"])))


def by_address(store: Reader, users: Users) -> Users:
    return users[np.argsort(store.addresses.of(users.records))]


def page_starts(store: Reader, shard: int) -> Array:
    """The first is the shard's own, whether or not a page is stored there."""
    first, end = store.addresses.start(shard), store.addresses.start(shard + 1)
    query = "SELECT address FROM pages WHERE address > ? AND address < ?"
    return np.array([first, *(at for (at,) in store.connection.execute(query, [first, end]))])


def merge(
    store: Reader, shard: int, starts: Array, new: Users, summary: Summary
) -> tuple[Users, Array]:
    """These pages' users with new ones over them, all in order of address and in the summary.

    Also returns the profiles that were replaced.
    """
    query = "SELECT records, ids FROM pages WHERE address IN (SELECT value FROM json_each(?))"
    old = store.unpack(
        store.connection.execute(query, [msgspec.json.encode(starts.tolist()).decode()])
    )
    if not len(old):
        return _absorbed(new.where(new.records["kind"] != EXPIRED), summary), old.records
    successors = KeyIndex.of_rows(new.identities).get(old.identities)
    leaving = np.flatnonzero((successors >= 0) & (old.records["kind"] == PROFILE))
    left = old.records.take(leaving)
    if shard in summary.shards:
        _exchange(left, new.records, successors[leaving], summary)
    both = Users.concatenate([old, new])
    kept = np.flatnonzero(np.concatenate([successors < 0, new.records["kind"] != EXPIRED]))
    merged = both[kept[np.argsort(store.addresses.of(both.records)[kept], kind="stable")]]
    return merged if shard in summary.shards else _absorbed(merged, summary), left


def _absorbed(users: Users, summary: Summary) -> Users:
    users.records["entry"][users.records["kind"] == PROFILE] = summary.absorb(
        users.profiles().records
    )
    return users


def _exchange(left: Array, new: Array, heirs: Array, summary: Summary) -> None:
    """A user whose levels stay the same, as when they are published again, keeps their entry."""
    joining = new["kind"] == PROFILE
    same = joining[heirs] & (left["levels"] == new["levels"][heirs]).all(axis=1)
    new["entry"][heirs[same]], joining[heirs[same]] = left["entry"][same], False
    summary.retract(left.compress(~same))
    new["entry"][joining] = summary.absorb(new.compress(joining))
