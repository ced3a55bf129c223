"""Backing a state up while it runs, and bringing one back without undoing erasures."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.model.catalogue import Decision, skipping_ahead, succeeding
from cordstream.records import tails
from cordstream.records.keys import identities_of
from cordstream.records.precedence import missed_erasures
from cordstream.records.record import ABSENT
from cordstream.records.users import Layout, Users
from cordstream.schema.errors import CordstreamError, InputError
from cordstream.schema.limits import MAX_AHEAD_MS
from cordstream.schema.texts import Texts
from cordstream.store.checking import problems
from cordstream.store.database import FILE_NAME, connect_for_reading, explained, locked
from cordstream.store.erasures import read_erasures
from cordstream.store.reader import Reader
from cordstream.store.reshaping import open_writer
from cordstream.store.writer import Writer


def backup(folder: Path, target: Path) -> None:
    """One consistent file. It takes the target's name only once it is whole."""
    with closing(connect_for_reading(folder / FILE_NAME)) as connection, explained(folder):
        if target.resolve().parent == folder.resolve():
            raise InputError("keep backups outside the state folder, where erasure leaves no id")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as scratch:
            copy = Path(scratch) / FILE_NAME
            copy.touch(0o600)
            connection.execute("VACUUM INTO ?", [str(copy)])
            _move_durably(copy, target)


def restore(folder: Path, source: Path, force: bool = False) -> int:
    """Replace the folder's state. Returns how many of its erasures the backup lacked."""
    with locked(folder), tempfile.TemporaryDirectory(dir=folder, prefix=".restore-") as scratch:
        copy = Path(scratch) / FILE_NAME
        copy.touch(0o600)
        shutil.copyfile(source, copy)
        try:
            with Reader(copy.parent) as state:
                faults = problems(state)
        except CordstreamError as error:
            faults = [str(error).replace(str(copy), "it").replace(scratch, "it").split(". ")[0]]
        if faults:
            raise InputError(f"{source} is not a sound backup: {faults[0]}")
        with open_writer(copy.parent) as store:
            with store.transaction():
                store.progress.become_another_worker()  # the original may still be running
                erasures = _erasures(folder, store.layout, force)
                applied = 0 if erasures is None else _erase(store, erasures)
                _avoid_used_ids(store, folder)
            store.scrub()
        for name in ("wal", "shm", "journal"):
            (folder / f"{FILE_NAME}-{name}").unlink(missing_ok=True)
        _move_durably(copy, folder / FILE_NAME)
    return applied


def _erasures(folder: Path, layout: Layout, force: bool) -> Array | None:
    """Those of the state that is being replaced."""
    try:
        if (folder / FILE_NAME).exists():
            with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
                query = "SELECT value FROM meta WHERE key = 'layout'"
                theirs = msgspec.json.decode(connection.execute(query).fetchone()[0], type=Layout)
                erasures = read_erasures(connection)
            if theirs.secret == layout.secret:
                return erasures
            problem = "is not the one that this backup was taken from"
        else:
            return None
    except sqlite3.DatabaseError, msgspec.DecodeError, TypeError:
        problem = "is too damaged to say who was erased since the backup"
    if not force:
        raise CordstreamError(
            f"the state in {folder} {problem}; `cordstream restore --force` replaces it anyway"
        )
    return None


def _avoid_used_ids(store: Writer, folder: Path) -> None:
    """A line item may target an id that was given out after the backup, so none is given twice."""
    try:
        with Reader(folder) as replaced:
            same = replaced.layout.secret == store.layout.secret
            later = replaced.catalogue if same else None
    except CordstreamError:
        later = None
    restored = store.catalogue
    catalogue = succeeding(restored, later) if later else skipping_ahead(restored, wall_ms())
    store.decide(Decision(catalogue))


def _erase(store: Writer, erasures: Array) -> int:
    records = np.zeros(len(erasures), store.layout.dtype)
    for field in erasures.dtype.names or ():
        records[field] = erasures[field]
    records = records[np.isin(store.layout.home(records), store.serving.served)]
    stored = store.find(identities_of(records))
    missed = missed_erasures(records, stored)
    if store.layout.counters:
        store.append(tails.bare(store.layout, tails.all_archives(stored[missed]), ABSENT))
    records = records[missed]
    records["ts"] = np.minimum(records["floor"], wall_ms())
    records["lead"] = np.minimum(records["floor"] - records["ts"], MAX_AHEAD_MS)
    store.append(Users(records, Texts.empty(len(records))))
    store.fold_all()
    return len(records)


def _move_durably(source: Path, target: Path) -> None:
    _sync(source)
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
