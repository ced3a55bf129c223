"""Copying the WAL into the database on a thread of its own, so that commits do not wait for it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from threading import Event

from cordstream.store.database import FILE_NAME, connect

_EVERY_S = 0.1
_LONG_WAL_PAGES = 2048


class WalCopier:
    """This only helps: if it falls behind, the writer copies the WAL itself and reports errors.

    The WAL can start over only if all of it is copied between two writes. Each copy therefore
    begins just as the writer turns to other work.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self.writer_paused = folder / FILE_NAME, Event()

    def copy_until(self, stopped: Callable[[float], bool]) -> None:
        pages = 0
        with closing(connect(self._path)) as connection:
            while not stopped(0 if pages > _LONG_WAL_PAGES else _EVERY_S):
                self.writer_paused.clear()
                self.writer_paused.wait(1)
                with suppress(sqlite3.Error):
                    _, pages, _ = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
