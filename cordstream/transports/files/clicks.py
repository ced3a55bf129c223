"""Files of click events and access logs, counted into one profile for each user."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from cordstream.compiled import Array
from cordstream.profiles import pages
from cordstream.profiles.columns import Chunk, as_text, flags, texts, trimmed
from cordstream.profiles.counter import EventCounter
from cordstream.profiles.edges import DEFAULT_LEVELS
from cordstream.profiles.events import EventReader, Events, needs_time, pseudonymous
from cordstream.profiles.fields import Fields
from cordstream.profiles.pseudonyms import pseudonyms
from cordstream.profiles.toml import assignment
from cordstream.profiles.users import UserIndex, fingerprints, grown, numbered
from cordstream.profiles.visits import VIEW, clean_visits
from cordstream.profiles.words import fold, listed
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_ID_BYTES, MAX_NAME_CHARS
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.transports.files.limits import batch_rows
from cordstream.transports.files.lines import JsonTable
from cordstream.transports.files.source import Request, Source
from cordstream.transports.files.table import Table

_SAMPLE_EVENTS = 1_000_000  # from which topics are inferred
_MOST_TOPICS = 50
_MOST_LABELS = 100_000


class ClickSource(Source):
    """Memory grows with the users. Only the options on visits hold the views too."""

    unit = "events"
    counts_clicks = True

    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request)
        settings = request.events
        settings = replace(settings, preset=settings.preset or table.preset)
        if (settings.preset == "log") != (table.preset == "log"):
            raise InputError("events.preset is `log` for access logs, and for nothing else")
        fields = Fields.choose(settings, table.names)
        if "id" not in fields:
            settings = replace(settings, remember=1)
        if needs_time(settings) and "time" not in fields:
            raise InputError("decay and visits need each event's time; set events.time")
        self._table, self._settings = table, settings
        self._reader = EventReader(settings, fields)
        self._columns = {name: self._column(name) for name in self._reader.names}
        self.notes += table.notes
        self._describe(fields)
        self.schema = request.schema or self._infer_topics()
        self._reader.use(self.schema)
        self._counter = EventCounter(settings, self.schema)
        self._index, self._robots = UserIndex(), UserIndex()

    def _column(self, name: str) -> str | None:
        """None for a preset's field that the table lacks."""
        if self._table.known.find(name) is None:
            roles = self._reader.fields.roles
            named = [role for role in roles if name in self._reader.fields.names(role)]
            if self._settings.preset and not any(getattr(self._settings, role) for role in named):
                return name if isinstance(self._table, JsonTable) else None
            if isinstance(self._table, JsonTable) and not any(len(roles[r]) == 1 for r in named):
                return name
        return self._table.column(name, "events")

    def _describe(self, fields: Fields) -> None:
        settings = self._settings
        found = {role: one[0] if len(one) == 1 else [*one] for role, one in fields.roles.items()}
        self.findings.events = {"preset": settings.preset} if settings.preset else found
        if not settings.preset and self._request.config.events is None:
            roles = ", ".join(f"{role} in {listed(one)}" for role, one in fields.roles.items())
            self.notes.append(f"read as click events: {roles} (input.layout)")
        self.numbered = pseudonymous(settings) and settings.key is None

    def _chunks(self) -> Iterator[Chunk]:
        for chunk in self._table.chunks([*dict.fromkeys(filter(None, self._columns.values()))]):
            chunk.columns = {
                name: chunk.columns[column] if column else pa.nulls(len(chunk), pa.string())
                for name, column in self._columns.items()
            }
            yield chunk

    def _infer_topics(self) -> Schema:
        views: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        seen = 0
        for chunk in self._chunks():
            for label, count in self._reader.labels(chunk).most_common():
                if len(label) <= MAX_NAME_CHARS:
                    views[spellings.setdefault(fold(label), label)] += count
            seen += len(chunk) + len(chunk.rejections)
            if seen >= _SAMPLE_EVENTS or len(views) > _MOST_LABELS:
                self.notes.append(f"topics are those of the first {seen:,} events")
                break
        self._reader.skipped.clear()
        ranked = sorted(views, key=lambda label: (-views[label], label))
        if rare := ranked[_MOST_TOPICS:]:
            self.notes.append(f"kept the {_MOST_TOPICS} busiest topics; left out {listed(rare)}")
        ruled = [topic for topic in self._settings.rules.values() if topic]
        names = {fold(name): name for name in (*ranked[:_MOST_TOPICS], *ruled)}
        if not names:
            raise InputError(f"none of {seen:,} events is a readable page view with a topic")
        return Schema.uniform([names[key] for key in sorted(names)], self._default_levels())

    def _default_levels(self) -> tuple[str, ...] | range:
        edges, quantiles = self._settings.edges, self._settings.quantiles
        size = len(edges) + 1 if isinstance(edges, tuple) else len(DEFAULT_LEVELS)
        size = size if quantiles is None else len(quantiles) + 2
        return DEFAULT_LEVELS if size == len(DEFAULT_LEVELS) else range(size)

    def _read(self) -> Iterator[ProfileBatch]:
        counters, users, starts = (
            self._by_visit() if self._settings.visit_keys() else self._by_user()
        )
        rule = self._counter.rule
        if self._settings.quantiles is not None:
            rule = rule.at_quantiles(counters["counts"], self._settings.quantiles)
            edges = dict(zip(self.schema.names, rule.edges, strict=True))
            self.findings.events = {**(self.findings.events or {}), "edges": edges}
            self.notes.append(f"in [events], the quantiles come to {assignment('edges', edges)}")
        if skipped := +self._reader.skipped:
            counts = ", ".join(f"{count:,} {why}" for why, count in skipped.most_common())
            self.notes.append(f"events not counted: {counts}")
        if self.numbered and len(users):
            self.notes.append("users are numbered from 1; for lasting pseudonyms, set events.key")
        self._judge()
        now, size = self._request.now_ms, batch_rows(len(self.schema))
        everyone = self._index.ids()
        for start in range(0, len(users), size):
            part = slice(start, start + size)
            ids = self._public_ids(everyone, users[part], None if starts is None else starts[part])
            latest = counters["latest"][part]
            levels, scaled_from = rule.cut(counters["counts"][part])
            ts = np.where(latest > 0, latest, now)
            yield ProfileBatch.of(ids, levels, now, ts, scaled_from=scaled_from)

    def _events(self) -> Iterator[tuple[Chunk, Events]]:
        for chunk in self._chunks():
            events, rejections = self._reader.read(chunk, None, self._request.now_ms)
            self._count(len(chunk) + len(chunk.rejections) - len(rejections), rejections)
            if self._settings.preset == "log" and not self._settings.keep_robots:
                self._note_robots(chunk)
            yield chunk, events

    def _note_robots(self, chunk: Chunk) -> None:
        """Where no user agent is logged, a robot shows itself by asking for robots.txt."""
        asks = flags(pc.equal(chunk.columns["path"], "/robots.txt"))
        if "agent" in chunk.columns:
            asks &= flags(pc.less_equal(pc.binary_length(chunk.columns["agent"]), 1))
        if asks.any():
            self._robots.rows(texts(trimmed(self._reader.fields.read("user", chunk.where(asks)))))

    def _people(self) -> Array:
        """Per user, False for a robot."""
        people = np.ones(len(self._index), bool)
        robots = self._index.rows(self._robots.ids())
        people[robots[robots < len(people)]] = False
        if not people.all():
            self.notes.append(f"left out {np.sum(~people):,} client(s) that asked for robots.txt")
        return people

    def _by_user(self) -> tuple[Array, Array, Array | None]:
        """The counters, each one's row in the index, and when each starts if they are visits."""
        counters = np.zeros(0, self._counter.dtype)
        for _, events in self._events():
            rows = self._index.rows(events.users)
            counters = grown(counters, len(self._index))
            self._reader.skipped["repeated"] += self._counter.add(counters, rows, events)
        people = self._people()
        counters = counters[: len(people)]
        return counters if people.all() else counters[people], np.flatnonzero(people), None

    def _by_visit(self) -> tuple[Array, Array, Array | None]:
        views = np.concatenate(
            [np.zeros(0, VIEW), *(self._views(*pair) for pair in self._events())]
        )
        views, opens, dropped = clean_visits(views[self._people()[views["user"]]], self._settings)
        self._reader.skipped += dropped
        if not self._settings.per_visit:
            opens = np.diff(views["user"], prepend=-1) != 0
        counters, rows = np.zeros(opens.sum(), self._counter.dtype), np.cumsum(opens) - 1
        users = self._index.ids()[views["user"]]
        events = Events(users, views["topic"], views["ts"], views["weight"], views["mark"], rows)
        self._counter.add(counters, rows, events)
        return (
            counters,
            views["user"][opens],
            views["ts"][opens] if self._settings.per_visit else None,
        )

    def _views(self, chunk: Chunk, events: Events) -> Array:
        views = np.zeros(len(events), VIEW)
        views["user"], views["topic"] = self._index.rows(events.users), events.topics
        views["ts"], views["weight"], views["mark"] = events.ts, events.weights, events.marks
        views["page"] = events.topics
        if "url" in self._reader.fields and self._settings.min_page_views > 1:
            urls = texts(pages.addresses(as_text(self._reader.fields.read("url", chunk))))
            views["page"] = fingerprints(urls[np.searchsorted(chunk.places, events.places)])
        return views

    def _public_ids(self, everyone: Texts, users: Array, starts: Array | None) -> Texts:
        ids = numbered(users + 1) if self.numbered else everyone[users]
        if pseudonymous(self._settings) and self._settings.key:
            ids = pseudonyms(ids, self._settings.key)
        if starts is None:
            return ids
        pairs = zip(ids.tolist(), starts.tolist(), strict=True)
        visits = Texts.of([b"%b@%d" % pair for pair in pairs])
        if visits.sizes.max() > MAX_ID_BYTES:
            raise InputError(f"with its visit's start, a user id is over {MAX_ID_BYTES} bytes")
        return visits
