"""Folding a shard's journal into its pages.

The fold is where each change meets the record that it replaces, so it is also where the summary
retracts the one and absorbs the other.
"""

import sqlite3
from typing import NamedTuple

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.engine.keys import KeyIndex
from cordstream.engine.summary import Summary, recount
from cordstream.engine.users import EXPIRED, Users
from cordstream.schema.batch import PROFILE
from cordstream.store.database import PAGE_BYTES
from cordstream.store.reader import Reader

_PAGES_AT_ONCE = 256
_LEAST_IN_LEAF = (PAGE_BYTES - 12) * 32 // 255 - 23


class Folded(NamedTuple):
    counts: dict[int, int]  # the home's census afterwards
    page_bytes: int  # rewritten
    removals: int


def fold(store: Reader, shard: int, summary: Summary, counts: dict[int, int]) -> Folded:
    """Call this in a write transaction that also saves the summary and the census."""
    connection, addresses = store.connection, store.addresses
    changes = store.journalled(shard).latest()
    changes = changes[np.argsort(addresses.of(changes.records))]
    first, end = addresses.start(shard), addresses.start(shard + 1)
    query = "SELECT address FROM pages WHERE address > ? AND address < ?"
    starts = np.array([first, *(at for (at,) in connection.execute(query, [first, end]))])
    page_of = np.searchsorted(starts, addresses.of(changes.records), "right") - 1
    absorbed = shard in summary.shards
    touched = np.unique(page_of) if absorbed else np.arange(len(starts))

    page_bytes = 0
    for at in range(0, len(touched), _PAGES_AT_ONCE):
        pages = touched[at : at + _PAGES_AT_ONCE]
        new = changes[slice(*np.searchsorted(page_of, [pages[0], pages[-1] + 1]))]
        old = store.unpack(
            connection.execute(
                "SELECT records, ids FROM pages WHERE address IN (SELECT value FROM json_each(?))",
                [msgspec.json.encode(starts[pages].tolist()).decode()],
            )
        )
        merged, counts = _merge(store, old, new, summary if absorbed else None, counts)
        if not absorbed:
            profiles = np.flatnonzero(merged.records["kind"] == PROFILE)
            merged.records["entry"][profiles] = summary.absorb(merged.records.take(profiles))
        page_bytes += _write(store, merged, starts[pages])
    connection.execute("DELETE FROM journal WHERE shard = ?", [shard])
    summary.shards.add(shard)
    return Folded(counts, page_bytes, int(np.count_nonzero(changes.records["kind"])))


def _merge(
    store: Reader, old: Users, new: Users, summary: Summary | None, counts: dict[int, int]
) -> tuple[Users, dict[int, int]]:
    """Old records with new ones over them, in order of address."""
    successors = KeyIndex.of_rows(new.identities).get(old.identities)
    leaving = np.flatnonzero((successors >= 0) & (old.records["kind"] == PROFILE))
    left, joining = old.records.take(leaving), new.records["kind"] == PROFILE
    counts = recount(counts, left, new.records.compress(joining))
    if summary:
        # A user whose levels stay the same, as when they are published again, keeps their entry.
        heirs = successors[leaving]
        same = joining[heirs] & (left["levels"] == new.records["levels"][heirs]).all(axis=1)
        new.records["entry"][heirs[same]], joining[heirs[same]] = left["entry"][same], False
        summary.retract(left.compress(~same))
        new.records["entry"][joining] = summary.absorb(new.records.compress(joining))
    both = Users.concatenate([old, new])
    kept = np.flatnonzero(np.r_[successors < 0, new.records["kind"] != EXPIRED])
    return both[kept[np.argsort(store.addresses.of(both.records)[kept], kind="stable")]], counts


def _write(store: Reader, users: Users, pages: Array) -> int:
    """Rewrite these pages with these users, splitting the full ones and deleting the empty."""
    addresses, most = store.addresses.of(users.records), store.addresses.page_rows
    bounds = np.searchsorted(addresses, pages)
    sizes = np.diff(bounds, append=len(users))
    splits = [
        addresses[start + np.arange(1, parts) * size // parts]
        for start, size in zip(bounds[sizes > most], sizes[sizes > most], strict=True)
        if (parts := -(-size * 4 // (3 * most)))
    ]
    starts = np.unique(np.concatenate([pages[sizes > 0], *splits]))
    bounds = np.r_[np.searchsorted(addresses, starts), len(users)]
    _put_pages(store.connection, starts, cut(store, users, bounds))
    emptied = [(at,) for at in pages[sizes == 0].tolist()]
    store.connection.executemany("DELETE FROM pages WHERE address = ?", emptied)
    return int(users.records.nbytes + users.ids.sizes.sum())


def cut(store: Reader, users: Users, bounds: Array) -> list[tuple[memoryview, memoryview]]:
    """The records and the ids between each two bounds."""
    records, ids = store.layout.pack(users)
    rows = (bounds * store.layout.dtype.itemsize).tolist()
    texts = np.r_[0, np.cumsum(users.ids.sizes)][bounds].tolist()
    return [
        (records[rows[i] : rows[i + 1]], ids[texts[i] : texts[i + 1]])
        for i in range(len(bounds) - 1)
    ]


def _put_pages(
    connection: sqlite3.Connection, starts: Array, contents: list[tuple[memoryview, memoryview]]
) -> None:
    connection.executemany(
        "INSERT OR REPLACE INTO pages VALUES (?, ?, zeroblob(?), ?)",
        (
            (start, records, _padding(len(records), len(ids)), ids)
            for start, (records, ids) in zip(starts.tolist(), contents, strict=True)
        ),
    )


def _padding(record_bytes: int, id_bytes: int) -> int:
    """SQLite keeps a long row's first bytes in a leaf, and the rest in whole overflow pages.

    It can leave copies of those first bytes behind when it rebalances, so the ids must start
    beyond them, where `secure_delete` wipes them. And a leaf with room for just one such part is
    half wasted, so a long one is pushed out to an overflow page too (the file format, §1.6).
    """
    padding = max(0, PAGE_BYTES - record_bytes)
    in_leaf = _LEAST_IN_LEAF + (record_bytes + padding + id_bytes - _LEAST_IN_LEAF) % (
        PAGE_BYTES - 4
    )
    return padding + (max(0, PAGE_BYTES - in_leaf) if in_leaf > PAGE_BYTES / 2 else 0)
