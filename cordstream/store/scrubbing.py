"""Writing the journal afresh, a piece at a time, so that no removed user's id is left in it.

SQLite can leave stray copies of small rows on a table's pages, and wipes a page only once it is
free. The rows are therefore copied to a fresh table, which then takes the journal's name. The used
one is emptied and dropped. Users may be appended and folded between any two pieces.
"""

import sqlite3
from collections.abc import Iterator

import numpy as np

_PIECE_BYTES, _MOST_PIECES = 2**21, 32
_BEGIN = """
    DROP TABLE IF EXISTS fresh_journal;
    DROP TABLE IF EXISTS used_journal;
    CREATE TABLE fresh_journal (seq INTEGER PRIMARY KEY AUTOINCREMENT, shard INTEGER NOT NULL,
        records BLOB NOT NULL, ids BLOB NOT NULL, UNIQUE (shard, seq))
"""
_COPY_ALL_BUT = """
    INSERT INTO fresh_journal SELECT * FROM journal
    WHERE seq > (SELECT coalesce(max(seq), 0) FROM fresh_journal)
        AND seq <= (SELECT max(seq) FROM journal) - ?
"""
# What has been folded meanwhile is, in each shard, all that is older than the shard's first row.
_FORGET_FOLDED = """
    DELETE FROM fresh_journal WHERE shard = ?1
        AND seq < (SELECT coalesce(min(seq), 9e18) FROM journal WHERE shard = ?1)
"""
_EXCHANGE = """
    DELETE FROM sqlite_sequence WHERE name = 'fresh_journal';
    INSERT INTO sqlite_sequence SELECT 'fresh_journal', seq FROM sqlite_sequence
        WHERE name = 'journal';
    ALTER TABLE journal RENAME TO used_journal;
    ALTER TABLE fresh_journal RENAME TO journal
"""
_EMPTY_ALL_BUT = "DELETE FROM used_journal WHERE seq <= (SELECT max(seq) FROM used_journal) - ?"


def rewrite_journal(
    connection: sqlite3.Connection, shards: int, rows: int, size: int
) -> Iterator[bool]:
    """Advance it within transactions. `rows` is the span of the journal, and `size` its bytes."""
    pieces = min(size // _PIECE_BYTES + 1, _MOST_PIECES)
    rows_left = np.linspace(rows, 0, pieces + 1, dtype=int)[1:].tolist()
    _run(connection, _BEGIN)
    for left in rows_left:
        connection.execute(_COPY_ALL_BUT, [left])
        connection.executemany(_FORGET_FOLDED, zip(range(shards)))
        if not left:
            break
        yield True
    _run(connection, _EXCHANGE)
    for left in rows_left[:-1]:
        yield True
        connection.execute(_EMPTY_ALL_BUT, [left])
    connection.execute("DROP TABLE used_journal")


def _run(connection: sqlite3.Connection, statements: str) -> None:
    """`executescript` would commit the transaction that is open."""
    for statement in statements.split(";"):
        connection.execute(statement)
