"""The database file: its tables, its settings, and who may open it."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cordstream.schema.errors import CordstreamError, InputError

if TYPE_CHECKING:
    from sqlite_utils import Database

FORMAT = 2
FILE_NAME = "state.db"
PAGE_BYTES = 4096
_ROWS_AT_ONCE = 32
_APPLICATION_ID = int.from_bytes(b"cord")

_TABLES = """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE blobs (name TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER NOT NULL,
        PRIMARY KEY (topic, partition));
    CREATE TABLE journal (seq INTEGER PRIMARY KEY AUTOINCREMENT, shard INTEGER NOT NULL,
        records BLOB NOT NULL, ids BLOB NOT NULL);
    CREATE INDEX journal_shard ON journal (shard);
    CREATE TABLE pages (address INTEGER PRIMARY KEY,
        records BLOB NOT NULL, padding BLOB NOT NULL, ids BLOB NOT NULL);
    CREATE TABLE erasures (key INTEGER, hash INTEGER, ts INTEGER NOT NULL, kind INTEGER NOT NULL,
        PRIMARY KEY (key, hash)) WITHOUT ROWID;
    CREATE TABLE models (version INTEGER PRIMARY KEY, created_ms INTEGER NOT NULL,
        cost REAL NOT NULL, data BLOB NOT NULL);
    CREATE TABLE segments (model INTEGER, id INTEGER, name TEXT NOT NULL, users INTEGER NOT NULL,
        PRIMARY KEY (model, id))
"""
_TABLES_OF_FORMAT_2 = """
    CREATE TABLE totals (campaign TEXT, target TEXT, home INTEGER, impressions INTEGER NOT NULL,
        clicks INTEGER NOT NULL, conversions INTEGER NOT NULL,
        PRIMARY KEY (campaign, target, home)) WITHOUT ROWID;
    CREATE TABLE marks (home INTEGER, start INTEGER, marks BLOB NOT NULL, PRIMARY KEY (home, start))
"""


class DiskError(CordstreamError):
    """The disk is full or failing. What was committed is safe, and trying again may work."""


class DamagedError(CordstreamError):
    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(
            f"the state in {folder} is damaged: {cause}. Bring back a backup with `cordstream "
            "restore`; or, with Kafka, move the folder away and `cordstream run` recovers it"
        )


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that say what to do."""
    try:
        yield
    except OSError as error:  # as when numba saves a kernel
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskError(f"cannot write: {error}") from None
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedError(folder, error) from None
        if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, 0):
            raise
        raise DiskError(f"cannot use the state in {folder}: {error}") from None


@contextmanager
def closing_on_failure(connection: sqlite3.Connection) -> Iterator[None]:
    """A connection that is merely dropped keeps its locks until it is collected."""
    try:
        yield
    except BaseException:
        connection.close()
        raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The lock ends with the process, however that ends."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CordstreamError(
                f"another cordstream process is already using the state in {folder}. Stop it, or "
                "give this one its own --state; `cordstream status` works beside a running daemon"
            ) from None
        yield


def exists(folder: Path) -> bool:
    """Whether a state has been made in the folder."""
    if not (folder / FILE_NAME).exists():
        return False
    with closing(connect_for_reading(folder / FILE_NAME)) as connection, explained(folder):
        return bool(connection.execute("PRAGMA user_version").fetchone()[0])


def connect_for_reading(path: Path) -> sqlite3.Connection:
    """On a full volume SQLite cannot make its shared index of the WAL, and keeps one in memory."""
    try:
        return connect(path)
    except DiskError:
        return connect(path, "mode=ro&readonly_shm=1")


def connect(path: Path, mode: str = "mode=rw") -> sqlite3.Connection:
    """Open an existing file, after checking that this version can read it."""
    if not path.exists():
        raise InputError(
            f"there is no state in {path.parent}. Name one with --state, or make one with "
            "`cordstream fit` or `cordstream run`"
        )
    with explained(path.parent):
        uri = f"{path.absolute().as_uri()}?{mode}"
        connection = sqlite3.connect(
            uri, timeout=10, isolation_level=None, check_same_thread=False, uri=True
        )
        with closing_on_failure(connection):
            owner, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
    if owner != _APPLICATION_ID and tables:
        raise InputError(f"{path} is not a cordstream state")
    if version > FORMAT:
        raise CordstreamError(
            f"{path} has format {version}, from a newer cordstream; this one reads up to {FORMAT}. "
            "Upgrade, or bring back an older backup with `cordstream restore`"
        )
    return connection


def open_for_writing(folder: Path) -> Database:
    """The caller holds the lock."""
    from sqlite_utils import Database  # slow to load, and readers do without it

    (folder / FILE_NAME).touch(0o600)  # SQLite gives the WAL the same mode
    connection = connect(folder / FILE_NAME)
    with closing_on_failure(connection), explained(folder):
        database = Database(connection, execute_plugins=False)
        if not database.table_names():
            database.executescript(
                f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL"
            )
        database.enable_wal()
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = ON")  # freed pages are overwritten
        database.execute("PRAGMA temp_store = MEMORY")  # no profile leaves the folder
        database.execute("PRAGMA cache_size = -32768")
        database.execute("PRAGMA wal_autocheckpoint = 8192")
        database.execute(f"PRAGMA journal_size_limit = {16 * 2**20}")
    return database


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def insert(
    connection: sqlite3.Connection, table: str, row: str, rows: Sequence[Sequence[object]]
) -> None:
    """Many rows to a statement, as each statement has to win the GIL back from other threads."""
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[at : at + _ROWS_AT_ONCE]
        query = f"INSERT OR REPLACE INTO {table} VALUES {', '.join([row] * len(part))}"
        connection.execute(query, list(chain.from_iterable(part)))


def migrate(database: Database) -> None:
    """Bring the tables up to FORMAT, in the transaction that brings the records up to it."""
    from sqlite_utils import Migrations

    migrations = Migrations("cordstream")

    @migrations()
    def format_1(database: Database) -> None:
        for statement in _TABLES.split(";"):
            database.execute(statement)
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute("PRAGMA user_version = 1")

    @migrations()
    def format_2(database: Database) -> None:
        """Each home's census is now a blob, which is filled as the records are upgraded."""
        database.table("meta").delete_where("key IN ('census', 'peers')")
        for statement in _TABLES_OF_FORMAT_2.split(";"):
            database.execute(statement)
        database.execute("PRAGMA user_version = 2")

    migrations.apply(database)
