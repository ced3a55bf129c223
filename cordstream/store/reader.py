"""Reading a state, from any process, beside its writer."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
import numpy as np

from cordstream.audiences.matching import Matcher, Scored
from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue
from cordstream.model.census import Census
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Model, score
from cordstream.model.snapshot import Sample
from cordstream.records.packing import Packed
from cordstream.records.record import is_profile
from cordstream.records.topic_history import TopicHistory
from cordstream.records.upgrade import upgrade, upgrade_records
from cordstream.records.upkeep import LONGEST_STOP_MS, expiry_cutoff
from cordstream.records.users import Layout, Users
from cordstream.schema.errors import CordstreamError, InputError
from cordstream.schema.memberships import Memberships
from cordstream.schema.topics import Schema
from cordstream.store import codec
from cordstream.store.addresses import Addresses
from cordstream.store.database import (
    FILE_NAME,
    DamagedError,
    connect_for_reading,
    explained,
)
from cordstream.store.finding import Search
from cordstream.store.journal import JournalIndex
from cordstream.store.progress import Progress
from cordstream.store.serving import Serving

if TYPE_CHECKING:
    from cordstream.algorithms.cf_tree import Tree

SCAN_PAGES = 192
_USUAL_USERS_A_PAGE = 80


class Reader:
    """Each method sees all that was committed before it was called. One thread at a time.

    A state that no writer has upgraded yet is read as it is, and its records come out upgraded.
    """

    layout: Layout  # of the stored bytes
    topics: TopicHistory
    addresses: Addresses
    catalogue: Catalogue
    model: Model | None = None

    def __init__(self, folder: Path | str, connection: sqlite3.Connection | None = None) -> None:
        self.folder = Path(folder)
        self.connection = connection or connect_for_reading(self.folder / FILE_NAME)
        self.serving, self._serving_json = Serving(revision=-1), ""
        with explained(self.folder):
            if not self.connection.execute("PRAGMA user_version").fetchone()[0]:
                raise InputError(f"the state in {folder} is empty")
        with self.reading():
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    @property
    def schema(self) -> Schema:
        return self.layout.schema

    @property
    def checkpoint(self) -> Checkpoint:
        return self.catalogue.checkpoint

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One read transaction, with the layout, model and catalogue brought up to it."""
        outermost = not self.connection.in_transaction
        with explained(self.folder):
            if outermost:
                self.connection.execute("BEGIN")
            try:
                self._follow()
                yield
            finally:
                if outermost and self.connection.in_transaction:
                    self.connection.execute("COMMIT")

    def _follow(self) -> None:
        serving, first, last = self.connection.execute(
            "SELECT (SELECT value FROM meta WHERE key = 'facts'),"
            " (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal)"
        ).fetchone()
        self._follow_serving(serving)
        self._journal.follow(first, last)

    def _follow_serving(self, text: str) -> None:
        if text != self._serving_json:
            serving = self.meta("facts", Serving)
            if serving.revision != self.serving.revision:
                self._load()
            self.serving, self._serving_json = serving, text

    def _load(self) -> None:
        layout = self.meta("layout", Layout)
        if layout != getattr(self, "layout", None):
            self._use_layout(layout)
        self.catalogue = self.blob("catalogue", Catalogue) or Catalogue()
        if self.model is None or self.model.version != self.catalogue.version:
            self.model = self.stored_model(self.catalogue.version)
        self._matcher: tuple[float, Matcher] | None = None

    def _use_layout(self, layout: Layout) -> None:
        self.layout, self.addresses, self.model = layout, Addresses(layout), None
        self._upgraded = layout if layout == layout.upgraded() else layout.upgraded()
        self._journal = JournalIndex(self.connection, self.addresses, layout)
        self.topics = self.blob("topics", TopicHistory) or TopicHistory.begun(layout.schema)

    @property
    def matcher(self) -> Matcher | None:
        """None until some audience exists."""
        audiences, min_weight = self.catalogue.audiences, self.serving.min_weight
        if audiences and (self._matcher is None or self._matcher[0] != min_weight):
            self._matcher = min_weight, Matcher(audiences, self.schema, self.model, min_weight)
        return self._matcher[1] if self._matcher else None

    def scored(self, records: Array, now_ms: int) -> Scored:
        levels = np.ascontiguousarray(records["levels"])
        return Scored(records, score(self.model, levels, records["scaled_from"]).rows, now_ms)

    def memberships(self, users: Scored) -> Memberships:
        lists = matcher.lists(users) if (matcher := self.matcher) else None
        return Memberships(self.catalogue.version, users.rows, lists)

    def _value(self, query: str, *parameters: object) -> Any:
        with explained(self.folder):
            row = self.connection.execute(query, parameters).fetchone()
        return row[0] if row else None

    def meta[T](self, key: str, kind: type[T]) -> T:
        try:
            text = self._value("SELECT value FROM meta WHERE key = ?", key)
            return msgspec.json.decode(text or "{}", type=kind)
        except (msgspec.DecodeError, TypeError) as error:
            raise DamagedError(self.folder, f"{key}: {error}") from None

    def _decode[T](self, data: bytes | None, kind: type[T]) -> T | None:
        try:
            return None if data is None else codec.loads(data, kind)
        except CordstreamError as error:
            raise DamagedError(self.folder, error) from None

    def blob[T](self, name: str, kind: type[T]) -> T | None:
        return self._decode(self._value("SELECT data FROM blobs WHERE name = ?", name), kind)

    def stored_model(self, version: int) -> Model | None:
        return self._decode(
            self._value("SELECT data FROM models WHERE version = ?", version), Model
        )

    def versions(self) -> list[int]:
        return [row[0] for row in self.connection.execute("SELECT version FROM models ORDER BY 1")]

    @property
    def cells(self) -> int:
        return sum(self.schema.sizes)

    def censuses(self, whose: Literal["census", "peer"] = "census") -> dict[int, Census]:
        """By home: of this state's folded users, or what other workers last said of theirs."""
        query = "SELECT name, data FROM blobs WHERE name GLOB ?"
        with explained(self.folder):
            rows = self.connection.execute(query, [f"{whose}/*"]).fetchall()
        decoded = {int(name.partition("/")[2]): self._decode(data, Census) for name, data in rows}
        return {home: census for home, census in decoded.items() if census}

    def whole_census(self) -> Census:
        return Census.merge(self.cells, (self.censuses("peer") | self.censuses()).values())

    def audience_sizes(self) -> dict[str, int]:
        """Of those that have been counted at every home since they were last defined."""
        kind = dict[str, tuple[int, int]]
        parts = [self.blob(f"sizes/{home}", kind) or {} for home in range(self.layout.homes)]
        return {
            id: sum(part[id][1] for part in parts)
            for id, audience in self.catalogue.audiences.items()
            if all(id in part and part[id][0] == audience.revision for part in parts)
        }

    def folded_users(self) -> int:
        if self.layout.version == 1:  # it counted users by home and first segment alone
            counts = self.meta("census", dict[int, dict[int, int]])
            return sum(sum(by_segment.values()) for by_segment in counts.values())
        return sum(census.total for census in self.censuses().values())

    def stored_progress(self) -> Progress:
        return self.meta("notes", Progress)

    def sweeping(self) -> bool:
        return self.stored_progress().sweep.shards_left > 0

    def journal_range(self) -> tuple[int, int]:
        """The numbers of the journal's first and last rows; zeros if it is empty."""
        query = "SELECT (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal)"
        first, last = self.connection.execute(query).fetchone()
        return first or 0, last or 0

    def map_if_quiet(self) -> None:
        """A mapped file is quicker to read, but SQLite maps it afresh after every write."""
        with explained(self.folder):
            self._value(f"PRAGMA mmap_size = {0 if self.journal_range()[1] else 2**40}")

    def unfolded(self) -> int:
        """How many records the journal holds."""
        if self.layout.version > 1:
            return self.stored_progress().unfolded
        size = self._value("SELECT total(length(records)) FROM journal")
        return int(size) // self.layout.dtype.itemsize

    def tree(self) -> Tree:
        """The summary as last saved."""
        from cordstream.model.summary import SavedSummary, restore_tree

        return restore_tree(self.schema, self.blob("summary", SavedSummary))

    def expired_s(self, now_ms: int | None = None) -> float:
        """Whoever was last heard from by this time, in seconds, has expired."""
        now_ms, serving = wall_ms() if now_ms is None else now_ms, self.serving
        if serving.expiry_paused or now_ms - serving.trusted_ms > LONGEST_STOP_MS:
            now_ms = serving.trusted_ms
        return expiry_cutoff(now_ms, serving.expire_after)

    def alive(self, records: Array, now_ms: int | None = None) -> Array:
        """Which records are profiles that have not expired."""
        return np.asarray(is_profile(records) & (records["received"] > self.expired_s(now_ms)))

    def find(self, keys: Array) -> Array:
        """Each identity's latest record, which is ABSENT if there is none."""
        with self.reading():
            return self.find_while_reading(keys)

    def find_while_reading(self, keys: Array) -> Array:
        records = self._search(keys, with_texts=False).records()
        return upgrade_records(records, self.layout, self._upgraded)

    def find_users(self, keys: Array) -> Users:
        """As `find`, but with their ids and tails. The state must be of the present format."""
        with self.reading():
            return self._search(keys, with_texts=True).users()

    def _search(self, keys: Array, with_texts: bool, strangers: Array | bool = False) -> Search:
        search = Search(self.connection, self.layout, keys, with_texts)
        addresses = self.addresses.of(keys)
        with self._decoding():
            search.in_journal(self._journal.locate(keys, self.addresses.shards(addresses)))
            search.in_pages(addresses, strangers)
        return search

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            raise DamagedError(self.folder, error) from None

    def packed(self, rows: Iterable[tuple[bytes, bytes]]) -> Packed:
        records, ids = list(zip(*rows, strict=True)) or ((), ())
        with self._decoding():
            return self.layout.read(records, ids)

    def unpack(self, packed: Packed) -> Users:
        with self._decoding():
            return upgrade(self.layout.unpack(packed), self.layout, self._upgraded)

    def journalled(self, shard: int) -> Packed:
        query = "SELECT records, ids FROM journal WHERE shard = ? ORDER BY seq"
        return self.packed(self.connection.execute(query, [shard]))

    def identities_in(self, shard: int) -> Iterator[Array]:
        """Those of all its records, whether or not they have been replaced."""
        rows = self.connection.execute(
            "SELECT records FROM journal WHERE shard = ? UNION ALL "
            "SELECT records FROM pages WHERE address >= ? AND address < ?",
            [shard, self.addresses.start(shard), self.addresses.start(shard + 1)],
        )
        while blobs := [row[0] for row in rows.fetchmany(SCAN_PAGES)]:
            with self._decoding():
                packed = Packed.read(b"".join(self.layout.as_packed(blobs)), None)
            yield packed.identities

    def read(
        self, start: int, end: int | None = None, pages: int = SCAN_PAGES
    ) -> tuple[Users, int]:
        """The latest records from an address to `end`, erasures included; and `end`.

        By default that is so many pages on, and never past the shard.
        """
        with self.reading():
            shard = self.addresses.shard(start)
            if end is None:
                query = "SELECT address FROM pages WHERE address > ? ORDER BY 1 LIMIT 1 OFFSET ?"
                ahead = self._value(query, start, pages - 1)
                end = min(ahead or 2**63, self.addresses.start(shard + 1))
            paged = self.packed(
                self.connection.execute(
                    "SELECT records, ids FROM pages WHERE address < ?2 AND address >= "
                    "coalesce((SELECT max(address) FROM pages WHERE address <= ?1), ?1)",
                    [start, end],
                )
            )
            users, changes = (
                self.unpack(self._between(part, start, end))
                for part in (paged, self.journalled(shard))
            )
        if len(changes):
            users = Users.concatenate([users, changes]).latest()
        return users.present(), end

    def read_on(self, cursor: int, end: int, enough: int) -> tuple[Users, int]:
        """`read` until there are enough records, or up to `end`, the start of a shard."""
        parts: list[Users] = []
        pages = min(2 * enough // _USUAL_USERS_A_PAGE + 1, SCAN_PAGES)
        while cursor < end and sum(map(len, parts)) < enough:
            users, cursor = self.read(cursor, pages=pages)
            parts.append(users)
        return parts[0] if len(parts) == 1 else Users.concatenate(parts), cursor

    def _between(self, users: Packed, start: int, end: int) -> Packed:
        addresses = self.addresses.of(users.identities)
        return users[np.flatnonzero((start <= addresses) & (addresses < end))]

    def records(self) -> Iterator[Users]:
        """Every record, a chunk at a time. Each user comes once, however long the pass takes."""
        cursor = 0
        while cursor < self.addresses.end:
            users, cursor = self.read(cursor)
            if len(users):
                yield users

    def scan(self) -> Iterator[Users]:
        """Every user who has a profile."""
        return (users.where(self.alive(users.records)) for users in self.records())

    def sample(self, share: float) -> Sample:
        """About that share of the users. It is the same users from call to call."""
        span = int(self.addresses.start(1) * min(share, 1))
        starts = map(self.addresses.start, self.addresses.shards_of(self.serving.served))
        parts = [
            self.unpack(self.packed([])),
            *(self.read(at, at + span)[0].profiles() for at in starts),
        ]
        return Sample.concatenate([Sample.of(users) for users in parts])
