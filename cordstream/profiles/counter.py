"""Each user's views per topic, with decay, in a record of fixed size."""

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.profiles.edges import LevelRule
from cordstream.profiles.events import Events
from cordstream.profiles.settings import EventSettings
from cordstream.schema.topics import Schema

_MARKED, _SEEN = 2, 3  # where these fields start in a record, in 4-byte words
_NEGLIGIBLE = 1e-12  # smaller counts become 0 before they turn into slow subnormal numbers


class EventCounter:
    """Counts views into records that its caller keeps. A record of zero bytes is a new user.

    `counts` holds the views as of `latest`, the time of the user's newest one: a view that is
    `age` older counts 2 ** (-age / half_life). That sum has no order, so a late event gives the
    same counts as a punctual one. `seen` is a ring of hashes of the last event ids counted.
    """

    def __init__(self, settings: EventSettings, schema: Schema) -> None:
        self.rule = LevelRule.of(settings, schema)
        self.dtype = np.dtype(
            [
                ("latest", "<i8"),
                ("marked", "<u4"),
                ("seen", "<u4", (settings.remember,)),
                ("counts", "<f4", (len(schema),)),
            ],
            align=True,
        )
        self._topics, self._remember = len(schema), settings.remember
        self._rate = 1 / (1000 * settings.half_life) if settings.half_life else 0.0

    def add(self, counters: Array, rows: Array, events: Events) -> int:
        """Count event `i` into `counters[rows[i]]`, in place. Returns how many were repeats."""
        if counters.dtype != self.dtype or counters.ndim != 1 or len(rows) != len(events):
            raise ValueError("expected a row of this counter's dtype for each event")
        if not len(rows):
            return 0
        for places, limit in ((rows, len(counters)), (events.topics, self._topics)):
            if places.min() < 0 or places.max() >= limit:
                raise IndexError("an event's row or topic is out of range")
        flat = np.require(counters, None, ["C", "A", "W"])
        records = flat.view(np.uint8).reshape(len(flat), -1)
        repeats = _add(
            (records.view(np.int64), records.view(np.uint32), records.view(np.float32)),
            (self._remember, self._topics, self._rate),
            np.require(rows, np.int64, ["C", "W"]),
            np.require(events.topics, np.int32, ["C", "W"]),
            np.require(events.ts, np.int64, ["C", "W"]),
            np.require(events.weights, np.float32, ["C", "W"]),
            np.require(events.marks, np.uint32, ["C", "W"]),
        )
        if flat is not counters:
            counters[...] = flat
        return repeats

    def summed(self, earlier: Array, later: Array) -> Array:
        """Counters that hold the views of both. They remember the later ones' event ids."""
        both = later.copy()
        both["latest"], both["counts"] = np.maximum(earlier["latest"], later["latest"]), 0
        for part in (earlier, later):
            kept = 2.0 ** ((part["latest"] - both["latest"]) * self._rate)
            both["counts"] += part["counts"] * kept[:, None]
        return both

    def levels(self, counters: Array) -> Array:
        """uint8 [user, topic]. They hold as of `counters["latest"]`, the profile's `ts`."""
        return self.rule.cut(counters["counts"])[0]


@inline
def _is_repeat(words: Array, row: int, remember: int, mark: int) -> bool:
    """Whether the mark is in the user's ring; if not, it takes the oldest one's place."""
    found = False
    for at in range(_SEEN, _SEEN + remember):
        found |= words[row, at] == mark
    if not found:
        at = int(words[row, _MARKED]) % remember
        words[row, _SEEN + at], words[row, _MARKED] = mark, at + 1
    return found


@kernel
def _add(
    records: tuple[Array, Array, Array],
    shape: tuple[int, int, float],
    rows: Array,
    topics: Array,
    ts: Array,
    weights: Array,
    marks: Array,
) -> int:
    times, words, counts = records
    remember, size, rate = shape
    first, repeats = _SEEN + remember, 0
    for i in range(len(rows)):
        row = rows[i]
        if marks[i] and _is_repeat(words, row, remember, marks[i]):
            repeats += 1
            continue
        ahead, weight = ts[i] - times[row, 0], float(weights[i])
        if rate and ahead > 0:
            kept = 2.0 ** (-ahead * rate)
            for at in range(first, first + size):
                count = counts[row, at] * kept
                counts[row, at] = count if count > _NEGLIGIBLE else 0.0
        elif rate:
            weight *= 2.0 ** (ahead * rate)
        times[row, 0] += max(ahead, 0)
        counts[row, first + topics[i]] += weight
    return repeats
