"""Finding users in the journal, where changes wait until their shard is folded."""

import sqlite3

import numpy as np

from cordstream.compiled import Array
from cordstream.records.keys import KeyIndex
from cordstream.records.packing import Packed
from cordstream.records.users import Layout
from cordstream.store.addresses import Addresses

_LEAST_ROOM, _MOST_GROWTH = 2000, 24_000  # keys, for each shard
_MOST_ROWS_BEHIND = 2000  # further behind, it is quicker to index afresh what is asked for

_Rows = tuple[Array, Array, Array]  # identities, and the row and shard of each


class JournalIndex:
    """Says which journal row holds each user's latest change.

    A shard is indexed only once someone in it is asked for, so an idle reader costs nothing.
    Call both methods in one read transaction.
    """

    def __init__(
        self, connection: sqlite3.Connection, addresses: Addresses, layout: Layout
    ) -> None:
        self._connection, self._addresses, self._layout = connection, addresses, layout
        self._first = self._last = 0
        self._start(_LEAST_ROOM)

    def _start(self, room: int) -> None:
        self._rows = KeyIndex(room, parts=self._addresses.shard_count)
        self._indexed = np.zeros(self._addresses.shard_count, bool)
        self._base, self._seen = self._first, self._last  # rows are kept as `seq - base`

    def follow(self, first: int | None, last: int | None) -> None:
        """Take note of the journal's present range of rows."""
        self._first, self._last = first or 0, last or 0
        if not last and self._indexed.any():
            self._start(_LEAST_ROOM)  # which gives the memory back

    def locate(self, keys: Array, shards: Array) -> Array:
        """Each identity's row, or -1. A row may since have been folded, and then is gone."""
        if not self._last:
            return np.full(len(keys), -1)
        if self._last > self._seen:
            self._catch_up()
        while not (indexed := self._indexed[shards]).all():
            self._index(int(shards[indexed.argmin()]))
        found = self._rows.get(keys, shards)
        return np.where(found < 0, -1, found + self._base)

    def _catch_up(self) -> None:
        if self._last - self._seen > _MOST_ROWS_BEHIND or self._last - self._base >= 2**31:
            self._start(self._rows.room)
        elif self._indexed.any():
            self._add(self._read("seq > ?", self._seen))
        self._seen = self._last

    def _index(self, shard: int) -> None:
        keys, _, _ = rows = self._read("shard = ?", shard)
        if len(keys) > 0.9 * (room := self._rows.room):  # in few steps: each indexes all again
            self._start(max(len(keys) * 4 // 3, room + min(3 * room, _MOST_GROWTH)))
        self._rows.clear(shard)
        self._indexed[shard] = True
        self._add(rows)

    def _read(self, condition: str, value: int) -> _Rows:
        query = f"SELECT seq, shard, records FROM journal WHERE {condition} ORDER BY seq"
        rows = self._connection.execute(query, [value]).fetchall()
        seqs, shards, blobs = zip(*rows, strict=True) if rows else ((), (), ())
        parts = self._layout.as_packed(blobs)
        packed = Packed.read(b"".join(parts), None)
        counts = np.diff(np.searchsorted(packed.records.starts, np.cumsum([0, *map(len, parts)])))
        return (
            packed.identities,
            np.array(seqs, np.int64).repeat(counts),
            np.array(shards, np.int16).repeat(counts),
        )

    def _add(self, rows: _Rows) -> None:
        """Keys of folded rows stay until their shard's part is full, and it is indexed again."""
        keys, seqs, shards = rows
        self._rows.put(keys, seqs - self._base, shards)
        self._indexed &= ~self._rows.overflowed
