"""Counting the views of the readers in hand, each view once."""

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles import marks
from cordstream.profiles.counter import add_views
from cordstream.records import stream_clock
from cordstream.records.leveller import Leveller
from cordstream.records.topic_history import TopicHistory
from cordstream.records.view_codec import VIEW
from cordstream.records.working_set import WorkingSet
from cordstream.schema.events import Events
from cordstream.schema.texts import Texts

_RECENT_VIEWS = 32  # a repeat of any of these is known, even if it comes with a later time
_LEAST_UNLOGGED = 0.01  # of a view; less is an error of rounding


class Histories:
    def __init__(
        self, readers: WorkingSet, topics: TopicHistory, leveller: Leveller, now_ms: int
    ) -> None:
        self._readers, self._leveller, self._now_ms = readers, leveller, now_ms
        self._numbers = np.array(topics.numbers, np.uint16)
        self._places = np.full(2**16, -1, np.int32)  # of each lasting number; -1 if removed
        self._places[self._numbers] = np.arange(len(self._numbers))
        self.newest: stream_clock.Newest = []

    @property
    def counts(self) -> Array:
        """[reader, topic], of everyone who has a profile."""
        return self._readers.counts[self._readers.has_profile]

    def add(self, rows: Array, events: Events) -> int:
        """Returns how many were repeats."""
        readers, stored = self._readers, self._readers.records["counters"]
        if len(archived := np.flatnonzero(stored["archives"][rows])):
            theirs, undated = rows[archived], marks.origins(events.marks[archived]) == marks.UNDATED
            readers.load_archives(
                theirs[undated | (events.ts[archived] <= stored["archived_ms"][theirs])]
            )
            readers.load_archives(theirs[stored["views"][theirs] < _RECENT_VIEWS], most=1)
        views = np.empty(len(rows), VIEW)
        views["mark"], views["ts"], views["weight"] = events.marks, events.ts, events.weights
        views["topic"] = self._numbers[events.topics]
        new = readers.log.add(rows, views) & (views["weight"] > 0)
        rows, events = rows[new], events[new]
        add_views(readers.latest, readers.counts, self._leveller.rate, rows, events)
        readers.has_profile[rows] = True
        if self._leveller.rate:
            newest = stream_clock.newest_of(events.ts, readers.records["key"][rows], self._now_ms)
            self.newest = stream_clock.merged(self.newest, newest)
        return len(new) - len(rows)

    def take(self, rows: Array) -> tuple[Array, Events]:
        """Remove these readers' views, and give them back as events, each with its row.

        Counts that no logged view accounts for, as those from format 1, become one view a topic.
        """
        readers, rate = self._readers, self._leveller.rate
        whose, logged = self._logged(rows)
        latest, counts = readers.latest[rows], np.zeros_like(readers.counts[rows])
        add_views(latest.copy(), counts, rate, whose, logged)
        rest = readers.counts[rows] - counts
        owners, topics = np.nonzero(rest > _LEAST_UNLOGGED)
        lumps = _views(
            topics, latest[owners], rest[owners, topics], np.zeros(len(owners), np.uint64)
        )
        readers.clear(rows)
        return rows[np.concatenate([whose, owners])], Events.concatenate([logged, lumps])

    def keep_after(self, rows: Array, ts: Array) -> None:
        """Count again only those of these readers' views that are later than their time."""
        readers = self._readers
        readers.changed[rows] = True
        clicked = readers.latest[rows] > 0  # the others' profiles came ready-made, and are later
        rows, ts = rows[clicked], ts[clicked]
        whose, logged = self._logged(rows)
        readers.clear(rows)
        later = logged.ts > ts[whose]
        self.add(rows[whose[later]], logged[later])

    def _logged(self, rows: Array) -> tuple[Array, Events]:
        self._readers.load_archives(rows)
        views, counts = self._readers.log.of(rows)
        events = _views(self._places[views["topic"]], views["ts"], views["weight"], views["mark"])
        kept = events.topics >= 0
        return np.repeat(np.arange(len(rows)), counts)[kept], events[kept]

    def write_levels(self, rows: Array, records: Array, stream_ms: int) -> None:
        """A topic's first view adds to the views that its ready-made level was worth."""
        counters, counts = records["counters"], self._readers.counts[rows]
        if (given := records["levels"] * ((counts > 0) & (counters["counts"] == 0))).any():
            counts += self._leveller.views_worth(given)
        counters["latest"], counters["counts"] = self._readers.latest[rows], counts
        self._leveller.level(records, stream_ms)


def _views(topics: Array, ts: Array, weights: Array, hashes: Array) -> Events:
    columns = topics.astype(np.int32), ts.copy(), weights.copy(), hashes.copy(), np.arange(len(ts))
    return Events(Texts.empty(len(ts)), *columns)
