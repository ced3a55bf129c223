"""Laying users out on pages, and writing those."""

import sqlite3
from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array
from cordstream.records.packing import Packed
from cordstream.store.addresses import Addresses
from cordstream.store.database import PAGE_BYTES, insert

MOST_BYTES = 9000  # of the users on one page, or in one row of the journal
_SHARE_AFTER_SPLIT = 0.62  # that much fills SQLite's pages well, and leaves room to grow
_LEAST_IN_LEAF = (PAGE_BYTES - 12) * 32 // 255 - 23
_ROW_HEADER_BYTES = 16  # at most


class Pages(NamedTuple):
    rows: list[tuple[int, memoryview, int, memoryview]]  # address, records, padding, ids
    emptied: list[tuple[int]]

    @classmethod
    def of(cls, users: Packed, starts: Array, addresses: Addresses) -> Pages:
        """Users in order of address, on the pages at `starts`, of which the full ones split."""
        places = addresses.of(users.identities)
        bounds = np.append(np.searchsorted(places, starts), len(users))
        used = np.diff(bounds) > 0
        filled = np.union1d(starts[used], places[_splits(users.sizes, bounds)])
        contents = users.rows(np.append(np.searchsorted(places, filled), len(users)))
        rows = [
            (start, records, _padding(len(records), len(ids)), ids)
            for start, (records, ids) in zip(filled.tolist(), contents, strict=True)
        ]
        return cls(rows, [(start,) for start in starts[~used].tolist()])

    def write(self, connection: sqlite3.Connection) -> int:
        """Returns their size in bytes."""
        insert(connection, "pages", "(?, ?, zeroblob(?), ?)", self.rows)
        connection.executemany("DELETE FROM pages WHERE address = ?", self.emptied)
        return sum(len(records) + len(ids) for _, records, _, ids in self.rows)


def _splits(sizes: Array, bounds: Array) -> Array:
    """The users who begin new pages, so that each full page falls into about equal parts."""
    before = np.append(0, np.cumsum(sizes))
    totals, counts = np.diff(before[bounds]), np.diff(bounds)
    parts = np.where(totals > MOST_BYTES, np.ceil(totals / MOST_BYTES / _SHARE_AFTER_SPLIT), 1)
    if not (parts > 1).any():
        return bounds[:0]
    into_page = before[:-1] - before[bounds[:-1]].repeat(counts)
    part = (into_page * (parts / np.maximum(totals, 1)).repeat(counts)).astype(np.int64)
    return np.flatnonzero(np.diff(part) > 0) + 1


def _padding(record_bytes: int, id_bytes: int) -> int:
    """SQLite keeps a long row's first bytes in a leaf, and the rest in whole overflow pages.

    It can leave copies of those first bytes behind when it rebalances, so the ids must start
    beyond them, where `secure_delete` wipes them. A part that would reach the ids is pushed out to
    an overflow page, and then the leaf keeps only the least. So is a part that would take half of a
    leaf, and so waste the rest (the file format, §1.6).
    """
    before_ids = max(record_bytes, _LEAST_IN_LEAF + _ROW_HEADER_BYTES)
    in_leaf = _LEAST_IN_LEAF + (before_ids + id_bytes - _LEAST_IN_LEAF) % (PAGE_BYTES - 4)
    too_long = in_leaf + _ROW_HEADER_BYTES > min(before_ids, PAGE_BYTES // 2)
    return before_ids - record_bytes + too_long * max(0, PAGE_BYTES - in_leaf)
