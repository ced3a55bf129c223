"""Copying the WAL into the database on a thread of its own, so that commits do not wait for it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from cordstream.store.database import FILE_NAME, connect

_EVERY_S = 0.1


def checkpoint_until(folder: Path, stopped: Callable[[float], bool]) -> None:
    """Only a help: the writer checkpoints by itself if this falls behind, and reports errors."""
    with closing(connect(folder / FILE_NAME)) as connection:
        while not stopped(_EVERY_S):
            with suppress(sqlite3.Error):
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
