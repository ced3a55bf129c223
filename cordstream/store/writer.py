"""Changing a state. One process at a time may, under the folder's lock."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from cordstream.compiled import Array
from cordstream.model.catalogue import KEPT_MODELS, Decision
from cordstream.model.census import Census
from cordstream.model.model import Model
from cordstream.model.settings import SummarySettings
from cordstream.model.summary import SavedSummary, Summary
from cordstream.profiles.settings import CountingSettings
from cordstream.records.keys import SECRET_BYTES
from cordstream.records.packing import Row
from cordstream.records.record import count_removals
from cordstream.records.users import Layout, Users
from cordstream.schema.topics import Schema
from cordstream.store import codec, pages
from cordstream.store.database import (
    FILE_NAME,
    closing_on_failure,
    explained,
    insert,
    migrate,
    open_for_writing,
    to_json,
)
from cordstream.store.erasures import note_erasures
from cordstream.store.folding import Fold
from cordstream.store.ledger import Ledger
from cordstream.store.progress import Progress
from cordstream.store.reader import Reader
from cordstream.store.scrubbing import rewrite_journal
from cordstream.store.serving import Serving
from cordstream.store.strangers import Strangers
from cordstream.store.wal import wal_turn

MAX_JOURNAL_BYTES = 64 * 2**20
_JOURNAL_SHARE = 0.15
MAX_WAL_BYTES = 128 * 2**20
_FOLD_BYTES = 8 * 2**20  # of pages in one transaction, which bounds the pause


def new_layout(schema: Schema) -> Layout:
    return Layout(schema=schema, secret=secrets.token_bytes(SECRET_BYTES)).upgraded()


class Writer(Reader):
    """Get one from `open_writer`. After any error, open a new one: memory may be ahead."""

    def __init__(
        self, folder: Path, layout: Layout | None = None, settings: SummarySettings | None = None
    ) -> None:
        self.folder, self.database = folder, open_for_writing(folder)
        with closing_on_failure(self.database.conn), explained(folder):
            self._open(layout, settings)

    def _open(self, layout: Layout | None, settings: SummarySettings | None) -> None:
        with self.database.atomic():
            if layout and not self.database["meta"].exists():
                migrate(self.database)
                self.put_meta(
                    layout=layout, facts=Serving(), notes=Progress(counting=CountingSettings())
                )
        super().__init__(self.folder, self.database.conn)
        self.progress, self.counts = self.stored_progress(), self.censuses()
        self._recounted: set[int] = set()  # the homes whose census is yet to be saved
        saved = self.blob("summary", SavedSummary)
        self._settings = settings or (saved.settings() if saved else SummarySettings())
        self.summary = Summary(self.schema, self._settings, saved)
        self.ledger, self.appended = Ledger(self), 0  # the records journalled by this writer
        self.removals = 0  # folded since this writer opened
        self.last_removal_row = self.journal_range()[1]  # no later row removes a user
        self._fold: Fold | None = None  # one that is under way

    def _follow_serving(self, text: str) -> None:
        if not self._serving_json:  # afterwards it is this object's own to change
            super()._follow_serving(text)

    def _use_layout(self, layout: Layout) -> None:
        super()._use_layout(layout)
        self._strangers = Strangers(self)

    def find_users(self, keys: Array) -> Users:
        with self.reading():
            return self._search(keys, True, self._strangers.among(keys, self.users)).users()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that happens inside is durable together, `serving` and `progress` included."""
        with explained(self.folder):
            if self.connection.in_transaction:
                yield
                return
            with wal_turn, self.database.atomic():
                yield
                self.put_meta(facts=self.serving, notes=self.progress)

    def put_meta(self, **values: object) -> None:
        rows = [(key, to_json(value)) for key, value in values.items()]
        self.database.conn.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", rows)

    def put_blob(self, name: str, value: object) -> None:
        self.database.execute(
            "INSERT OR REPLACE INTO blobs VALUES (?, ?)", [name, codec.dumps(value)]
        )

    @property
    def users(self) -> int:
        """Those that are folded."""
        return sum(census.total for census in self.counts.values())

    @property
    def unabsorbed(self) -> list[int]:
        """The shards whose users the summary lacks."""
        return [s for s in self.addresses.shards_of(self.counts) if s not in self.summary.shards]

    def unfolded(self) -> int:
        return self.progress.unfolded

    def append(self, users: Users) -> None:
        """Journal new records, at most one per user."""
        rows = [(shard, *row) for shard, row in self.by_shard(users.anonymous(), pages.MOST_BYTES)]
        with self.transaction():
            insert(self.connection, "journal", "(NULL, ?, ?, ?)", rows)
            self.note(users.records)
            if count_removals(users.records):
                self.last_removal_row = self.journal_range()[1]
            self.progress.count_unfolded(len(users), sum(len(a) + len(b) for _, a, b in rows))
        self.appended += len(users)

    def by_shard(self, users: Users, most_bytes: int) -> list[tuple[int, Row]]:
        """The users packed, in order, in rows of about that size that each lie in one shard."""
        shards = self.addresses.shards(self.addresses.of(users.records))
        order = np.argsort(shards, kind="stable")
        packed, shards = users.packed()[order], shards[order]
        starts = np.flatnonzero(np.diff(shards + np.cumsum(packed.sizes) // most_bytes, prepend=-1))
        rows = packed.rows(np.append(starts, len(users)))
        return list(zip(shards[starts].tolist(), rows, strict=True))

    def note(self, records: Array) -> None:
        """Keep what must be known of new records wherever they lie."""
        note_erasures(self.connection, records)
        self._strangers.note(records)
        self.progress.saw_time(int(records["ts"].max(initial=0)))

    def fold(self, budget: float = _FOLD_BYTES) -> None:
        """Fold what has waited longest, until `budget` bytes of pages have been written."""
        with self.transaction():
            while fold := self._fold or self._next_fold():
                piece, home = fold.next_piece(), self.addresses.home(fold.shard)
                self.recount(home, piece.left, piece.joined)
                self._fold = None if fold.done else fold
                if fold.done:
                    self.progress.count_unfolded(-fold.journal_records, -fold.journal_bytes)
                    self.removals += fold.removals
                if (budget := budget - piece.page_bytes) <= 0 and fold.divisible:
                    break
            self.save_summary()

    def census_of(self, home: int) -> Census:
        return self.counts.get(home) or Census.empty(self.cells)

    def recount(self, home: int, left: Array, joined: Array) -> None:
        """Bring a home's census up to date, after some profiles' records replace others."""
        self.counts[home] = census = self.census_of(home)
        census.count(self.summary.tree.geometry, left, -1)
        census.count(self.summary.tree.geometry, joined)
        self._recounted.add(home)

    def forget_censuses(self, homes: Iterable[int]) -> None:
        for home in homes:
            self.counts.pop(home, None)
            self._recounted.discard(home)
            self.database.execute("DELETE FROM blobs WHERE name = ?", [f"census/{home}"])

    def _next_fold(self) -> Fold | None:
        oldest = self._value("SELECT shard FROM journal ORDER BY seq LIMIT 1")
        shard = next(iter(self.unabsorbed), oldest)
        return None if shard is None else Fold(self, shard, self.summary)

    def renew_summary(self) -> None:
        """Start it again. Every shard joins it as it is next folded."""
        self.summary.renew()
        self._fold = None

    def save_summary(self) -> None:
        self.put_blob("summary", self.summary.saved())
        while self._recounted:
            home = self._recounted.pop()
            self.counts[home] = self.counts[home].forget_empty()
            self.put_blob(f"census/{home}", self.counts[home])

    def forget_summary(self) -> None:
        """For when no page and no journal row is left."""
        self.summary, self._fold = Summary(self.schema, self._settings), None
        self.progress.count_unfolded(-self.progress.unfolded, -self.progress.unfolded_bytes)
        self.forget_censuses([*self.counts])
        self.database.execute("DELETE FROM blobs WHERE name GLOB 'peer/*'")
        self.save_summary()

    @property
    def journal_fill(self) -> float:
        """1 when it is full.

        A fold rewrites pages however few of their users changed. Letting the journal grow in step
        with the users keeps that work per change the same at any size.
        """
        by_users = self.progress.unfolded / max(_JOURNAL_SHARE * self.users, 1)
        return min(self.progress.unfolded_bytes / MAX_JOURNAL_BYTES, by_users)

    def fold_overflow(self) -> None:
        while self.journal_fill > 1:
            self.fold()

    def fold_all(self) -> None:
        self.fold(np.inf)

    def drop_homes(self, homes: set[int]) -> None:
        """Forget these homes' users. The others then join a new summary."""
        with self.transaction():
            for shard in self.addresses.shards_of(homes):
                span = [self.addresses.start(shard), self.addresses.start(shard + 1) - 1]
                self.connection.execute("DELETE FROM pages WHERE address BETWEEN ? AND ?", span)
                waiting = self.journalled(shard)
                self.progress.count_unfolded(-len(waiting), -int(waiting.sizes.sum()))
                self.connection.execute("DELETE FROM journal WHERE shard = ?", [shard])
            self.ledger.drop(homes)
            self.serving.stop_serving(homes)
            self.removals, self._fold = self.removals + 1, None
            if any(self.counts[home].total for home in homes & self.counts.keys()):
                self.renew_summary()
            self.forget_censuses(homes)
            self.save_summary()

    def decide(self, decision: Decision) -> None:
        with self.transaction():
            if decision.model:
                self.put_model(decision.model)
            new, old = decision.catalogue, self.catalogue
            if new.version != old.version or new.audiences != old.audiences:
                self.start_sweep()
            self.put_blob("catalogue", decision.catalogue)
            self.revise()

    def start_sweep(self, everyone: bool = False) -> None:
        self.progress.sweep.start(self.addresses.shard_count, everyone)

    def count_by(self, counting: CountingSettings) -> None:
        """A sweep then cuts stored counters into levels by the new rule."""
        if counting != self.progress.counting:
            with self.transaction():
                self.progress.count_by(counting)
                if self.layout.counters:
                    self.start_sweep()

    def forget_offsets(self, topics: Iterable[str]) -> None:
        self.connection.executemany("DELETE FROM offsets WHERE topic = ?", [[t] for t in topics])

    def revise(self) -> None:
        """Have every reader, this one too, load the layout, catalogue and model again."""
        self.serving.revise()
        self._load()

    def put_model(self, model: Model) -> None:
        row = {"version": model.version, "created_ms": model.created_ms, "cost": model.cost}
        segments = [
            {"model": model.version, "id": segment, "name": name, "users": users}
            for segment, name, users in zip(model.ids, model.names, model.users, strict=True)
        ]
        models, listed = self.database.table("models"), self.database.table("segments")
        models.insert(row | {"data": codec.dumps(model)}, replace=True)
        listed.insert_all(segments, replace=True)
        oldest = self.versions()[-KEPT_MODELS:][0]
        models.delete_where("version < ?", [oldest])
        listed.delete_where("model < ?", [oldest])

    def offsets(self) -> dict[tuple[str, int], int]:
        return {
            (row["topic"], row["partition"]): row["next"] for row in self.database["offsets"].rows
        }

    def put_offsets(self, offsets: Mapping[tuple[str, int], int]) -> None:
        rows = [(*partition, offset) for partition, offset in offsets.items()]
        self.connection.executemany("INSERT OR REPLACE INTO offsets VALUES (?, ?, ?)", rows)

    def scrub(self) -> bool:
        """Leave no copy of a removed user's id in any file. False if a reader is in the way."""
        with self.transaction():
            all(self.rewriting())
        return self.empty_wal()

    def rewriting(self) -> Iterator[bool]:
        """The first part of a scrub, in pieces. Advance it within transactions."""
        (first, last), size = self.journal_range(), self.progress.unfolded_bytes
        return rewrite_journal(self.connection, self.addresses.shard_count, last - first, size)

    def shrink(self) -> bool:
        """Give some free pages back to the file system. False once there are none."""
        if not self._value("PRAGMA freelist_count"):
            return False
        with wal_turn, explained(self.folder):
            self.connection.executescript("PRAGMA incremental_vacuum(2048)")
        return True

    @contextmanager
    def without_wal(self) -> Iterator[None]:
        """New pages are then written once rather than twice, but readers have to wait."""
        with explained(self.folder):
            with suppress(sqlite3.OperationalError):  # a reader has the file open
                self.database.disable_wal()
            try:
                yield
            finally:
                self.database.enable_wal()

    def empty_wal(self) -> bool:
        with wal_turn, explained(self.folder):
            self.connection.execute("PRAGMA busy_timeout = 250")
            busy = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            self.connection.execute("PRAGMA busy_timeout = 10000")
        return not busy

    def wal_bytes(self) -> int:
        return (self.folder / f"{FILE_NAME}-wal").stat().st_size
