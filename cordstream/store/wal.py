"""Copying the write-ahead log into the database on a thread of its own, between commits.

Most versions of SQLite have a rare race, the "WAL-reset bug", that corrupts a database when one
connection starts such a copy just as another commits. On those versions the two take turns.
"""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from threading import Event, RLock

from cordstream.store.database import FILE_NAME, connect

_EVERY_S = 0.1
_LONG_WAL_PAGES = 2048


def has_reset_race(version: tuple[int, ...]) -> bool:
    """Whether this version of SQLite predates the fix, and its two backports.

    >>> [has_reset_race(v) for v in [(3, 40, 1), (3, 44, 6), (3, 45, 0), (3, 50, 7), (3, 51, 3)]]
    [True, False, True, False, False]
    """
    return version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))  # type: ignore[arg-type]


# One process at a time writes a state, so a lock within the process is enough.
wal_turn: AbstractContextManager[object] = (
    RLock() if has_reset_race(sqlite3.sqlite_version_info) else nullcontext()
)


class WalCopier:
    """This only helps: if it falls behind, the writer copies the WAL itself and reports errors.

    The WAL can start over only if all of it is copied between two writes. Each copy therefore
    begins just as the writer turns to other work.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self.writer_paused = folder / FILE_NAME, Event()

    def copy_until(self, stopped: Callable[[float], bool]) -> None:
        self.writer_paused.wait()  # on a full volume the writer may not have opened the state yet
        pages = 0
        with closing(connect(self._path)) as connection:
            while not stopped(0 if pages > _LONG_WAL_PAGES else _EVERY_S):
                self.writer_paused.clear()
                self.writer_paused.wait(1)
                with wal_turn, suppress(sqlite3.Error):
                    _, pages, _ = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
