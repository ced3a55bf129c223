"""Laying users out on pages, and writing those."""

import sqlite3
from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array
from cordstream.records.users import Layout, Users
from cordstream.store.addresses import Addresses
from cordstream.store.database import PAGE_BYTES, insert

_LEAST_IN_LEAF = (PAGE_BYTES - 12) * 32 // 255 - 23


class Pages(NamedTuple):
    rows: list[tuple[int, memoryview, int, memoryview]]  # address, records, padding, ids
    emptied: list[tuple[int]]

    @classmethod
    def of(cls, users: Users, starts: Array, layout: Layout, addresses: Addresses) -> "Pages":
        """Users in order of address, on the pages at `starts`, of which the full ones split."""
        places, most = addresses.of(users.records), addresses.page_rows
        bounds = np.searchsorted(places, starts)
        sizes = np.diff(bounds, append=len(users))
        splits = [
            places[start + np.arange(1, parts) * size // parts]
            for start, size in zip(bounds[sizes > most], sizes[sizes > most], strict=True)
            if (parts := -(-size * 4 // (3 * most)))
        ]
        filled = np.unique(np.concatenate([starts[sizes > 0], *splits]))
        contents = layout.cut(users, np.append(np.searchsorted(places, filled), len(users)))
        rows = [
            (start, records, _padding(len(records), len(ids)), ids)
            for start, (records, ids) in zip(filled.tolist(), contents, strict=True)
        ]
        return cls(rows, [(start,) for start in starts[sizes == 0].tolist()])

    def write(self, connection: sqlite3.Connection) -> int:
        """Returns their size in bytes."""
        insert(connection, "pages", "(?, ?, zeroblob(?), ?)", self.rows)
        connection.executemany("DELETE FROM pages WHERE address = ?", self.emptied)
        return sum(len(records) + len(ids) for _, records, _, ids in self.rows)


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
