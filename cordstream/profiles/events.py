"""From the fields of raw events to page views: who, when, which topic, and how much."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Self

import numpy as np
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles import pages
from cordstream.profiles.columns import Chunk, Sieve, distinct, flags, mapped, texts, trimmed
from cordstream.profiles.fields import Fields
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.times import MISSING, read_times
from cordstream.profiles.users import fingerprints
from cordstream.profiles.words import Names, fold, is_unknown, number
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema

NO_TOPIC = "with no topic in the schema"

_UNMAPPED, _DROPPED = -1, -2
ERASURE = -3


@dataclass(frozen=True, slots=True)
class Events:
    """Page views that count, and any erasures among them, in arrival order."""

    users: Texts
    topics: Array  # int32: places in the schema, or ERASURE
    ts: Array  # int64 ms
    weights: Array  # float32: 1, plus what the dwell time adds
    marks: Array  # uint32: a hash of the event's id, or 0 without one
    places: Array  # int64: in the input, as in a Rejection

    def __len__(self) -> int:
        return len(self.ts)

    def __getitem__(self, chosen: Array | slice) -> "Events":
        return Events(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def erasures(cls, users: Texts, ts: Array, places: Array) -> Self:
        topics, zeros = np.full(len(users), ERASURE, np.int32), np.zeros(len(users), np.uint32)
        return cls(users, topics, ts, zeros.astype(np.float32), zeros, places)

    @classmethod
    def concatenate(cls, parts: Sequence["Events"]) -> Self:
        users, *others = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(Texts.concatenate(users), *map(np.concatenate, others))


class EventReader:
    """Picks the views out of chunks of events. `skipped` counts the others, by reason."""

    def __init__(self, settings: EventSettings, fields: Fields) -> None:
        if "user" not in fields:
            raise InputError("no field identifies the user; set events.user")
        if "topic" not in fields and "url" not in fields:
            raise InputError("no field gives a topic; set events.topic or events.url")
        if fields.types and "type" not in fields:
            raise InputError("events.types needs events.type, the field that holds the kind")
        self.fields = fields
        self.names = fields.names() + (["method", "status"] if settings.preset == "log" else [])
        self.skipped: Counter[str] = Counter()
        self.unknown_labels = 0  # it rises when one is first met
        self._settings = settings
        self._rules = pages.Rules(settings.rules)
        self._robots = pages.Robots()
        self._topic_of: Callable[[str], int] = lambda label: _UNMAPPED

    def use(self, schema: Schema, renamed: Mapping[str, str] = {}) -> None:
        """Name the topics, and any former names of theirs. Until then only `labels` is of use."""
        known, former = Names(schema.names), Names([*renamed])
        for topic in self._rules.topics:
            if topic and known.find(topic) is None:
                hint = suggest(topic, schema.names)
                raise InputError(f"events.rules: no topic {shorten(topic)} in the schema{hint}")

        @lru_cache(65536)
        def topic_of(label: str) -> int:
            place = known.find(label)
            if place is None and (value := number(fold(label))) is not None:
                place = known.find(f"{value:.15g}")
            if place is None and (old := former.find(label)) is not None:
                place = known.find(renamed[former.names[old]])
            self.unknown_labels += place is None
            return _UNMAPPED if place is None else place

        self._topic_of = topic_of

    def read(self, chunk: Chunk, sent: Array | None, now_ms: int) -> tuple[Events, list[Rejection]]:
        """`sent` stands in for missing times. Without it they are 0, or a fault if time matters."""
        sieve = self._views(chunk)
        users = sieve.ids(self.fields.read("user", chunk))
        ts = self._times(chunk, sent, now_ms, sieve)
        weights = self._weights(chunk, sieve)
        topics = np.full(len(chunk), _UNMAPPED, np.int32)
        for labels, which in self._candidates(chunk):
            found = [_DROPPED if label is None else self._topic_of(label) for label in labels]
            topics = np.where(topics == _UNMAPPED, np.array(found, np.int32).take(which), topics)
        self._skip(sieve, topics == _DROPPED, "dropped by a rule")
        self._skip(sieve, topics == _UNMAPPED, NO_TOPIC)
        events = Events(users, topics, ts, weights, self._marks(chunk), chunk.places)
        return events if sieve.good.all() else events[sieve.good], sieve.rejections

    def labels(self, chunk: Chunk) -> Counter[str]:
        """How many views each would-be topic has."""
        open_rows = self._views(chunk).good
        views: Counter[str] = Counter()
        for labels, which in self._candidates(chunk):
            counts = np.bincount(which[open_rows], minlength=len(labels)).tolist()
            blank = [label is not None and is_unknown(fold(label)) for label in labels]
            for label, count, is_blank in zip(labels, counts, blank, strict=True):
                if label and count and not is_blank:
                    views[label.strip()] += count
            open_rows &= np.array(blank, bool)[which]
        return views

    def _candidates(self, chunk: Chunk) -> Iterator[tuple[list[str | None], Array]]:
        """The sources of a topic, the strongest first: some labels, and which each row has."""
        named = distinct(self.fields.read("topic", chunk)) if "topic" in self.fields else None
        located = distinct(self.fields.read("url", chunk)) if "url" in self.fields else None
        if located:
            located = pages.addresses(located[0]), located[1]
        if self._rules.topics:
            outcomes = ["", *(topic or None for topic in self._rules.topics)]
            for cells, which in filter(None, (located, named)):
                yield outcomes, self._rules.first(trimmed(cells))[which] + 1
        if named:
            yield named[0].to_pylist(), named[1]
        if located:
            sections, section_of_url = pages.sections(located[0])
            yield [*sections], section_of_url[located[1]]

    def _views(self, chunk: Chunk) -> Sieve:
        """Leave out what is no page view by a person."""
        sieve = Sieve(chunk)
        if self.fields.types:
            wanted = set(map(fold, self.fields.types))
            cells, which = distinct(self.fields.read("type", chunk))
            kinds = list(map(fold, cells.to_pylist()))
            sieve.reject(np.array([not kind for kind in kinds], bool)[which], "no event type")
            other = np.array([kind not in wanted for kind in kinds], bool)
            self._skip(sieve, other[which], "of other types")
        if self._settings.preset == "log":
            served = mapped(chunk.columns["status"], lambda s: s[:1] == "2" or s == "304", bool)
            self._skip(sieve, ~served, "errors and redirects")
            self._skip(sieve, flags(pc.not_equal(chunk.columns["method"], "GET")), "not GET")
            urls, which = distinct(chunk.columns["path"])
            self._skip(sieve, pages.are_assets(pages.addresses(urls))[which], "assets")
        if "agent" in self.fields and not self._settings.keep_robots:
            self._skip(sieve, self._robots.among(self.fields.read("agent", chunk)), "by robots")
        return sieve

    def _skip(self, sieve: Sieve, unwanted: Array, reason: str) -> None:
        if count := sieve.drop(unwanted):
            self.skipped[reason] += count

    def _times(self, chunk: Chunk, sent: Array | None, now_ms: int, sieve: Sieve) -> Array:
        ts = np.full(len(chunk), MISSING)
        if "time" in self.fields:
            column = self.fields.read("time", chunk)
            form = self._settings.time_format
            ts = read_times(column, form, now_ms, sieve, "" if form else "; set events.time_format")
        if sent is None and needs_time(self._settings):
            sieve.reject(ts == MISSING, "no time")
        return np.maximum(ts, 0) if sent is None else np.where(ts == MISSING, sent, ts)

    def _weights(self, chunk: Chunk, sieve: Sieve) -> Array:
        if "dwell" not in self.fields:
            return np.ones(len(chunk), np.float32)
        seconds = mapped(self.fields.read("dwell", chunk), _seconds, np.float64)
        sieve.reject(seconds < 0, "the dwell time is not a number of seconds")
        return dwell_weights(seconds, self._settings)

    def _marks(self, chunk: Chunk) -> Array:
        if "id" not in self.fields:
            return np.zeros(len(chunk), np.uint32)
        ids = texts(trimmed(self.fields.read("id", chunk)))
        return np.where(ids.sizes > 0, np.maximum(fingerprints(ids).astype(np.uint32), 1), 0)


def needs_time(settings: EventSettings) -> bool:
    return settings.half_life is not None or bool(set(settings.visit_keys()) - {"min_page_views"})


def pseudonymous(settings: EventSettings) -> bool:
    return settings.preset == "log" if settings.pseudonymise is None else settings.pseudonymise


def dwell_weights(seconds: Array, settings: EventSettings) -> Array:
    """A page left open is not being read, so dwell counts only up to the end of a visit."""
    extra = np.clip(seconds, 0, settings.visit_gap) / settings.dwell_per_view
    return np.asarray(1 + extra, np.float32)


def _seconds(cell: str) -> float:
    if is_unknown(folded := fold(cell)):
        return 0
    return -1 if (value := number(folded)) is None else value
