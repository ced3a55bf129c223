"""From the fields of raw events to page views, sightings of devices, and refusals of consent."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles import marks, pages
from cordstream.profiles.columns import (
    Chunk,
    Sieve,
    as_text,
    distinct,
    first_filled,
    flags,
    mapped,
    texts,
    trimmed,
)
from cordstream.profiles.consent import NO_SIGNAL, REFUSED
from cordstream.profiles.fields import Fields
from cordstream.profiles.ids import Ids, read_ids
from cordstream.profiles.robots import Robots
from cordstream.profiles.settings import ConsentSettings, EventSettings
from cordstream.profiles.signals import read_signals
from cordstream.profiles.times import MISSING, read_times
from cordstream.profiles.topic_finder import DROPPED, UNMATCHED, TopicFinder
from cordstream.profiles.users import fingerprints
from cordstream.profiles.words import fold, is_unknown, number
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.events import Act, Events
from cordstream.schema.limits import MAX_AHEAD_MS, MAX_ID_BYTES
from cordstream.schema.status import Skip

_UNMATCHED_SAMPLE = 200  # rows of a chunk


class EventReader:
    """Picks the views out of chunks of events. `skipped` counts the others, by reason."""

    def __init__(self, settings: EventSettings, consent: ConsentSettings, fields: Fields) -> None:
        if "user" not in fields:
            raise InputError("no field identifies the user; set events.user")
        if not any(role in fields for role in ("topic", "url", "article", "screen")):
            raise InputError("no field gives a topic; set events.topic or events.url")
        if fields.types and "type" not in fields:
            raise InputError("events.types needs events.type, the field that holds the kind")
        self.fields, self.topics = fields, TopicFinder(settings.rules, fields)
        self.names = fields.names()
        self.skipped: Counter[str] = Counter()
        self.unmatched: Counter[str] = Counter()  # by page; an estimate, which its user empties
        self._settings, self._consent = settings, consent
        self._robots = Robots(not settings.keep_robots, settings.keep_agents, settings.drop_agents)

    def views(self, chunk: Chunk) -> Chunk:
        """The rows that are page views by people. The others are not added to `skipped`."""
        before = self.skipped.copy()
        self._drop_non_views(chunk, sieve := Sieve(chunk))
        self.skipped = before
        return chunk.where(sieve.good)

    def read(self, chunk: Chunk, sent: Array | None, now_ms: int) -> tuple[Events, list[Rejection]]:
        """`sent` stands in for missing times. A file has none, and its views are dated now."""
        rows = Chunk(chunk.columns, np.arange(len(chunk)), [], chunk.ignored)
        events, rejections = self._read(rows, sent, now_ms)
        rejections = [Rejection(int(chunk.places[row]), why) for row, why in rejections]
        return replace(events, places=chunk.places[events.places]), chunk.rejections + rejections

    def _read(
        self, chunk: Chunk, sent: Array | None, now_ms: int
    ) -> tuple[Events, list[Rejection]]:
        """Here a place is a row's own number, which the events of one batch do not share."""
        sieve, ids = Sieve(chunk), read_ids(self.fields, chunk)
        users = texts(ids.users)
        named = (users.sizes > 0) & (users.sizes <= MAX_ID_BYTES)
        signals = read_signals(self.fields, chunk, self._consent.categories)
        refused = signals == REFUSED
        self._skip(sieve, refused, Skip.REFUSED)
        if chunk.ignored:
            self.skipped[Skip.OTHER_TYPE.value] += chunk.ignored
        if self._consent.required:
            self._skip(sieve, signals == NO_SIGNAL, Skip.NO_CONSENT)
        linked = sieve.good & named  # an event of any kind may show a device's login
        linked &= ~self._drop_non_views(chunk, sieve)
        if self._settings.preset not in (None, "log"):  # such trackers leave out a refuser's id
            self._skip(sieve, users.sizes == 0, Skip.NO_USER)
        sieve.ids(ids.users)
        ts, dated = self._times(chunk, sent, now_ms, sieve)
        views = self._views(
            chunk, sieve, Events.acts(Act.SIGHT, users, ts, chunk.places), ids, dated
        )
        linked &= ~np.isin(chunk.places, [place for place, _ in sieve.rejections])
        # A refusal with no time of its own erases all that came before it.
        acts = np.where(dated, Act.REFUSE, Act.ERASE)
        parts = [views, Events.acts(acts, users, ts, chunk.places)[refused & named]]
        for nth, device in enumerate(map(texts, ids.devices)):
            real = (device.sizes > 0) & (device.sizes <= MAX_ID_BYTES) & named
            if self._settings.stitch:
                sightings = Events.acts(Act.SIGHT, device, ts, chunk.places, users)
                sightings.weights[:] = nth < ids.anonymous
                parts.insert(0, sightings[real & (linked | refused)])
            parts.append(Events.acts(acts, device, ts, chunk.places)[real & refused])
        return Events.interleave(parts), sieve.rejections

    def _views(self, chunk: Chunk, sieve: Sieve, rows: Events, ids: Ids, dated: Array) -> Events:
        weights, topics = self._weights(chunk, sieve), self.topics.find(chunk)
        self._skip(sieve, topics[:, 0] == DROPPED, Skip.DROPPED)
        self._note_unmatched(chunk, sieve.good & (topics[:, 0] == UNMATCHED))
        self._skip(sieve, topics[:, 0] == UNMATCHED, Skip.NO_TOPIC)
        first = self._marks(chunk, rows, dated)
        rows = replace(rows, topics=topics[:, 0], weights=weights, marks=first, logins=ids.logins)
        parts = [rows[sieve.good]]
        for nth in range(1, topics.shape[1]):
            hashes = marks.mixed(first & marks.HASH_BITS, np.array([nth]))
            further = marks.marked(hashes, marks.origins(first)) * (first > 0)
            parts.append(
                replace(rows, topics=topics[:, nth], marks=further)[
                    sieve.good & (topics[:, nth] >= 0)
                ]
            )
        return Events.interleave(parts)

    def _note_unmatched(self, chunk: Chunk, unmatched: Array) -> None:
        if len(rows := np.flatnonzero(unmatched)):
            every = -(-len(rows) // _UNMATCHED_SAMPLE)
            found = self.topics.pages(chunk.where(np.isin(np.arange(len(chunk)), rows[::every])))
            self.unmatched += Counter({page: count * every for page, count in found.items()})

    def _drop_non_views(self, chunk: Chunk, sieve: Sieve) -> Array:
        """Leave out what is no page view by a person. Returns which rows are by robots."""
        if self.fields.types:
            wanted = set(map(fold, self.fields.types))
            cells, which = distinct(self.fields.read("type", chunk))
            kinds = list(map(fold, cells.to_pylist()))
            sieve.reject(np.array([not kind for kind in kinds], bool)[which], "no event type")
            other = np.array([kind not in wanted for kind in kinds], bool)
            self._skip(sieve, other[which], Skip.OTHER_TYPE)
        if self._settings.preset == "log":
            self._drop_other_requests(chunk, sieve)
        robots = np.zeros(len(chunk), bool)
        if "agent" in self.fields:
            robots = self._robots.among(self.fields.read("agent", chunk))
        self._skip(sieve, robots, Skip.ROBOT)
        return robots

    def _drop_other_requests(self, chunk: Chunk, sieve: Sieve) -> None:
        """A log need not have both the status and the method."""
        status, method = (self.fields.read(role, chunk) for role in ("status", "method"))
        unsaid = flags(pc.equal(first_filled([trimmed(status), trimmed(method)]), ""))
        sieve.reject(unsaid, "no request: it has neither a status nor a method")
        served = mapped(status, lambda code: code.strip()[:1] in "2" or "304" in code, bool)
        self._skip(sieve, ~served, Skip.NOT_SERVED)
        self._skip(sieve, mapped(method, lambda m: fold(m) not in ("get", ""), bool), Skip.NOT_GET)
        if "url" in self.fields:
            urls, which = distinct(self.fields.read("url", chunk))
            self._skip(sieve, pages.are_assets(pages.addresses(urls))[which], Skip.ASSET)

    def _skip(self, sieve: Sieve, unwanted: Array, reason: Skip) -> None:
        if count := sieve.drop(unwanted):
            self.skipped[reason.value] += count

    def _times(
        self, chunk: Chunk, sent: Array | None, now_ms: int, sieve: Sieve
    ) -> tuple[Array, Array]:
        """Each row's time, and whether that is its own."""
        ts = np.full(len(chunk), MISSING)
        if "time" in self.fields:
            column, form = self.fields.read("time", chunk), self._settings.time_format
            ts = read_times(column, form, now_ms, sieve, "" if form else "; set events.time_format")
        if sent is None and needs_time(self._settings):
            sieve.reject(ts == MISSING, "no time")
        dated = (ts >= 0) & (ts <= now_ms + MAX_AHEAD_MS)
        return np.where(dated, np.maximum(ts, 1), now_ms if sent is None else sent), dated

    def _weights(self, chunk: Chunk, sieve: Sieve) -> Array:
        if "dwell" not in self.fields:
            return np.ones(len(chunk), np.float32)
        seconds = mapped(self.fields.read("dwell", chunk), _seconds, np.float64)
        sieve.reject(seconds < 0, "the dwell time is not a number of seconds")
        return dwell_weights(seconds, self._settings)

    def _marks(self, chunk: Chunk, rows: Events, dated: Array) -> Array:
        found, unmarked = np.zeros(len(chunk), np.uint64), dated
        if "id" in self.fields:
            ids = texts(trimmed(self.fields.read("id", chunk)))
            origin = np.where(dated, marks.BY_ID, marks.UNDATED)
            found = marks.marked(fingerprints(ids), origin) * (ids.sizes > 0)
            unmarked = dated & (ids.sizes == 0)
        if not unmarked.any():
            return found
        hashes = marks.mixed(fingerprints(rows.users), rows.ts)
        for role in (role for role in ("url", "topic", "screen", "article") if role in self.fields):
            cells = texts(as_text(self.fields.read(role, chunk)))
            hashes = np.where(cells.sizes > 0, marks.mixed(hashes, fingerprints(cells)), hashes)
        return np.where(unmarked, marks.marked(hashes, marks.UNNUMBERED), found)


def needs_time(settings: EventSettings) -> bool:
    return settings.half_life is not None or bool(set(settings.visit_keys()) - {"min_page_views"})


def dwell_weights(seconds: Array, settings: EventSettings) -> Array:
    """A page left open is not being read, so dwell counts only up to the end of a visit."""
    extra = np.clip(seconds, 0, settings.visit_gap) / settings.dwell_per_view
    return np.asarray(1 + extra, np.float32)


def _seconds(cell: str) -> float:
    if is_unknown(folded := fold(cell)):
        return 0
    return -1 if (value := number(folded)) is None else value
