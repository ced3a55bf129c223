"""Keeping the state's files small, and free of erased ids."""

import math
from collections.abc import Iterator

from cordstream.node.maintenance.folding import Folding
from cordstream.node.maintenance.task import Turn
from cordstream.store.writer import MAX_WAL_BYTES, Writer

_SCRUB_WITHIN_S, _RETRY_SCRUB_S = 10, 2
_PIECES_WHEN_BEHIND = 4
_SHRINK_AFTER_S = 5


class Scrubbing:
    """After a removal has been folded, wipe the copies of the id that SQLite may have left."""

    def __init__(self, store: Writer) -> None:
        self._store, self._seen_removals = store, 0
        self._scrub_at = -math.inf  # at once, since a crash may have come before the last scrub
        self._pieces: Iterator[bool] | None = None  # while the journal is being written afresh
        self._empty_wal_at = math.inf

    def due(self, turn: Turn) -> bool:
        on_time = turn.now >= min(self._scrub_at, self._empty_wal_at)
        return bool(on_time or self._pieces or self._store.removals > self._seen_removals)

    def step(self, turn: Turn) -> bool:
        store = self._store
        if store.removals > self._seen_removals:  # one scrub serves all the removals until then
            self._seen_removals = store.removals
            self._scrub_at = min(self._scrub_at, turn.now + _SCRUB_WITHIN_S)
        if turn.now >= self._scrub_at and not self._pieces:
            self._pieces, self._scrub_at = store.rewriting(), math.inf
        if pieces := self._pieces:
            with store.transaction():
                count = _PIECES_WHEN_BEHIND if turn.behind else 1
                if all(next(pieces, False) for _ in range(count)):
                    return True
            self._pieces, self._empty_wal_at = None, turn.now
        if turn.now >= self._empty_wal_at:
            self._empty_wal_at = math.inf if store.empty_wal() else turn.now + _RETRY_SCRUB_S
        return False


class WalLimit:
    """Readers can keep the write-ahead log from starting over. Empty it when it gets too long."""

    def __init__(self, store: Writer) -> None:
        self._store = store

    def due(self, turn: Turn) -> bool:
        return self._store.wal_bytes() > MAX_WAL_BYTES

    def step(self, turn: Turn) -> bool:
        self._store.empty_wal()
        return False


class Shrinking:
    """Give free pages and the write-ahead log back to the file system when the node is at rest."""

    def __init__(self, store: Writer, folding: Folding) -> None:
        self._store, self._folding = store, folding
        self._shrunk_at = self._tried_at = -math.inf

    def due(self, turn: Turn) -> bool:
        busy_at = max(turn.input_at, self._folding.folded_at)
        rested = turn.now >= max(busy_at, self._tried_at) + _SHRINK_AFTER_S
        return rested and self._shrunk_at < busy_at

    def step(self, turn: Turn) -> bool:
        if self._store.shrink():
            return True
        self._tried_at = turn.now
        if self._store.empty_wal():  # a reader may be in the way
            self._shrunk_at = turn.now
        return False
