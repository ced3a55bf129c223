"""Files of click events and access logs, as events or counted into a profile for each person."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from cordstream.profiles.columns import Chunk
from cordstream.profiles.edges import DEFAULT_LEVELS
from cordstream.profiles.fields import ROLES
from cordstream.profiles.pseudonyms import pseudonymised, pseudonymous
from cordstream.profiles.toml import assignment
from cordstream.profiles.users import UserIndex, fingerprints, numbered
from cordstream.profiles.words import fold, listed
from cordstream.records import stream_clock
from cordstream.records.leveller import Leveller
from cordstream.records.readers import Readers
from cordstream.records.topic_history import TopicHistory
from cordstream.schema.batch import ProfileBatch, Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.events import Events
from cordstream.schema.limits import MAX_NAME_CHARS
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.store.writer import new_layout
from cordstream.transports.files.articles import read_articles
from cordstream.transports.files.click_file import ClickFile
from cordstream.transports.files.doubts import doubts
from cordstream.transports.files.limits import batch_rows
from cordstream.transports.files.source import Request, Source, naming
from cordstream.transports.files.table import Table
from cordstream.transports.files.tables import table_in
from cordstream.transports.files.visits import by_visit

_SAMPLE_EVENTS = 1_000_000  # from which topics are inferred
_MOST_TOPICS = 50
_MOST_LABELS = 100_000


class ClickSource(Source):
    unit = "events"
    counts_clicks = has_events = reads_consent = True

    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request)
        self._first = ClickFile(request, table)
        self._settings = settings = self._first.settings
        self._articles = read_articles(settings.articles) if settings.articles else {}
        self.notes += table.notes
        self._describe()
        self.schema = request.schema or self._infer_topics()
        self._first.reader.topics.use(self.schema, {})
        self.leveller, self.counting = Leveller(settings, self.schema), settings.counting()
        self._skipped, self._unmatched = Counter[str](), Counter[str]()
        self._numbers = UserIndex()

    def _describe(self) -> None:
        settings, file = self._settings, self._first
        there = {
            role: names
            for role, every in file.fields.roles.items()
            if role in ROLES
            if (names := [one for one in every if getattr(settings, role) or file.map.has(one)])
        }
        found = {role: one[0] if len(one) == 1 else one for role, one in there.items()}
        if len(users := file.fields.roles["user"]) > 1:  # each may turn up later in the file
            found["user"] = [*users]
        shown = {key: getattr(settings, key) for key in ("preset", "log_fields", "type")}
        shown = {key: value for key, value in shown.items() if value is not None}
        self.findings.events = shown if settings.preset else found
        file.reader.topics.articles = self._articles
        self.notes += doubts(file.reader, next(filter(len, file.chunks()), None))
        if not settings.preset and self._request.config.events is None:
            roles = ", ".join(f"{role} in {listed(one)}" for role, one in there.items())
            self.notes.append(f"read as click events: {roles} (input.layout)")
        self.numbered = pseudonymous(settings) and settings.key is None

    def _click_files(self) -> Iterator[ClickFile]:
        for file in self._files():
            with naming(file.name):
                first = file is self._request.file
                opened = (
                    self._first
                    if first
                    else ClickFile(self._request, table_in(file, self._request.config.input))
                )
            opened.reader.topics.articles = self._articles
            yield opened

    def _chunks(self, file: ClickFile) -> Iterator[Chunk]:
        with naming(file.table.file.name):
            yield from file.chunks()

    def _infer_topics(self) -> Schema:
        views: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        seen = 0
        for file, chunk in ((f, chunk) for f in self._click_files() for chunk in self._chunks(f)):
            for label, count in file.reader.topics.labels(file.reader.views(chunk)).most_common():
                if len(label) <= MAX_NAME_CHARS:
                    views[spellings.setdefault(fold(label), label)] += count
            seen += len(chunk) + len(chunk.rejections)
            if seen >= _SAMPLE_EVENTS or len(views) > _MOST_LABELS:
                self.notes.append(f"topics are those of the first {seen:,} events")
                break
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

    def events(self) -> Iterator[Events]:
        """With the ids to store. Only a read that ends without InputError is a whole one."""
        with naming(self.name):
            read = self._read_events()
            if self._settings.visit_keys():
                yield from by_visit(read, self._settings, self._skipped)
            else:
                yield from (events for _, _, events in read)
            self._judge()
        if skipped := +self._skipped:
            counts = ", ".join(f"{count:,} {why}" for why, count in skipped.most_common())
            self.notes.append(f"events not counted: {counts}")
        if self._unmatched:
            pages = [page for page, _ in self._unmatched.most_common(5)]
            self.notes.insert(-1, f"the commonest with no topic: {listed(pages)}")
        if len(self._numbers):
            self.notes.append("users are numbered from 1; for lasting pseudonyms, set events.key")

    def _read_events(self) -> Iterator[tuple[ClickFile, Chunk, Events]]:
        logs = self._click_files() if self._settings.preset == "log" else ()
        robots = np.unique(
            fingerprints(Texts.concatenate([Texts.empty(0), *(f.robots() for f in logs)]))
        )
        if len(robots):
            self.notes.append(f"left out {len(robots):,} client(s) that asked for robots.txt")
        for file in self._click_files():
            file.reader.topics.use(self.schema, {})
            where = f"in {file.table.file.name}: " if self._request.more else ""
            for chunk in self._chunks(file):
                events, bad = file.read(chunk)
                rejections = [Rejection(line, where + reason) for line, reason in bad]
                self._count(len(chunk) + len(chunk.rejections) - len(bad), rejections)
                unmatched = (self._unmatched + file.reader.unmatched).most_common(200)
                self._unmatched, file.reader.unmatched = Counter(dict(unmatched)), Counter()
                if len(robots):
                    events = events[~np.isin(fingerprints(events.users), robots)]
                yield file, chunk, self._hidden(file, events)
            self._skipped += file.reader.skipped

    def _hidden(self, file: ClickFile, events: Events) -> Events:
        if not pseudonymous(file.settings):
            return events
        if key := self._settings.key:
            return pseudonymised(events, key)
        events = events[events.others.sizes == 0]
        return dataclasses.replace(events, users=numbered(self._numbers.rows(events.users) + 1))

    def count(self, readers: Readers, batches: Iterator[Events]) -> None:
        """Add these events of this source's. `readers` must have its `leveller`."""
        for events in batches:
            readers.add_events(events)
        if repeats := readers.outcomes["stale"] + readers.outcomes["suppressed"]:
            self.notes.append(f"passed over {repeats:,} repeated or erased views")
        if self._settings.quantiles is not None:
            rule = self.leveller.rule.at_quantiles(
                readers.histories.counts, self._settings.quantiles
            )
            edges = dict(zip(self.schema.names, rule.edges, strict=True))
            self.leveller.rule = rule
            self.counting = replace(
                self.counting, edges={name: tuple(own) for name, own in edges.items()}
            )
            self.findings.events = {**(self.findings.events or {}), "edges": edges}
            self.notes.append(f"in [events], the quantiles come to {assignment('edges', edges)}")

    def _read(self) -> Iterator[ProfileBatch]:
        now_ms, layout = self._request.now_ms, new_layout(self.schema).counting()
        readers = Readers(layout, TopicHistory.begun(self.schema), self.leveller, now_ms)
        self.count(readers, self.events())
        stream_ms = stream_clock.stream_time(readers.histories.newest, readers.size, now_ms)
        for users in readers.profiles(stream_ms, batch_rows(len(self.schema))):
            latest = users.records["counters"]["latest"]
            yield ProfileBatch.of(
                users.ids, users.levels, now_ms, latest, scaled_from=users.scaled_from
            )
