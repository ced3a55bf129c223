"""The `erasures` table: everyone who was ever erased, with their floor.

The records say the same. This list spares a start, or a restore, from reading them all.
"""

import sqlite3

import numpy as np

from cordstream.compiled import Array
from cordstream.records.record import is_kind
from cordstream.schema.batch import ERASE, SUPPRESS

_ROW = np.dtype([("key", np.int64), ("check", np.uint32), ("floor", np.int64), ("kind", np.uint8)])


def note_erasures(connection: sqlite3.Connection, records: Array) -> None:
    erased = records.compress(records["floor"] > 0)
    kinds = np.where(is_kind(erased, SUPPRESS), SUPPRESS, ERASE)
    columns = erased["key"].astype(np.int64), erased["check"], erased["floor"], kinds
    connection.executemany(
        "INSERT OR REPLACE INTO erasures VALUES (?, ?, ?, ?)",
        zip(*(column.tolist() for column in columns), strict=True),
    )


def read_erasures(connection: sqlite3.Connection) -> Array:
    rows = np.fromiter(connection.execute("SELECT * FROM erasures"), _ROW)
    return rows.view([("key", np.uint64), *_ROW.descr[1:]])  # SQLite's integers are signed
