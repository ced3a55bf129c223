"""Finding users in the journal, where changes wait until their shard is folded."""

import sqlite3

import numpy as np

from cordstream.compiled import Array
from cordstream.engine.keys import KeyIndex, identities_of
from cordstream.store.addresses import groups


class _ShardIndex:
    def __init__(self, room: int, base: int) -> None:
        self.rows = KeyIndex(room)
        self.base = self.last = base  # rows are kept as `seq - base`


class JournalIndex:
    """Says which journal row holds each user's latest change.

    A shard is indexed only when someone in it is asked for, so an idle reader costs nothing.
    Call both methods in one read transaction.
    """

    def __init__(self, connection: sqlite3.Connection, dtype: np.dtype[np.void]) -> None:
        self._connection, self._dtype = connection, dtype
        self._shards: dict[int, _ShardIndex] = {}
        self._behind: set[int] = set()
        self._first = self._last = 0

    def follow(self, first: int | None, last: int | None) -> None:
        """Take note of the journal's present range of rows."""
        if first != self._first:
            self._first = first or 0
            self._shards = {s: i for s, i in self._shards.items() if first and i.last >= first}
        if last is not None and last > self._last:
            query = "SELECT shard FROM journal WHERE seq > ?"
            self._behind.update(shard for (shard,) in self._connection.execute(query, [self._last]))
            self._last = last

    def locate(self, keys: Array, shards: Array) -> Array:
        """Each identity's row, or -1. A row may since have been folded, and then is gone."""
        seqs = np.full(len(keys), -1)
        if self._first:
            order = np.argsort(shards, kind="stable")
            for shard, start, end in groups(shards[order]):
                if index := self._index(shard):
                    found = index.rows.get(keys.take(order[start:end]))
                    seqs[order[start:end]] = np.where(found < 0, -1, found + index.base)
        return seqs

    def _index(self, shard: int) -> _ShardIndex | None:
        index = self._shards.get(shard)
        if shard not in self._behind:
            return index
        self._behind.remove(shard)
        query = "SELECT seq, records FROM journal WHERE shard = ? AND seq > ? ORDER BY seq"
        rows = self._connection.execute(query, [shard, index.last if index else 0]).fetchall()
        if not rows:
            return index
        seqs, blobs = zip(*rows, strict=True)
        keys = identities_of(np.frombuffer(b"".join(blobs), self._dtype))
        if index and (len(keys) > index.rows.room or seqs[-1] - index.base >= 2**31):
            del self._shards[shard]  # start again from the rows that are left
            self._behind.add(shard)
            return self._index(shard)
        index = self._shards[shard] = index or _ShardIndex(max(len(keys), 2000), seqs[0])
        counts = [len(blob) // self._dtype.itemsize for blob in blobs]
        index.rows.put(keys, np.repeat(np.array(seqs) - index.base, counts))
        index.last = seqs[-1]
        return index
