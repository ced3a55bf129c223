"""Each user's views per topic, with decay."""

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.profiles import marks
from cordstream.profiles.edges import LevelRule
from cordstream.profiles.settings import EventSettings
from cordstream.schema.events import Act, Events
from cordstream.schema.topics import Schema

# No count fades further, so none is a slow subnormal number, and 0 means never viewed.
_LEAST_COUNT = 1e-12


def decay_rate(settings: EventSettings) -> float:
    """Halvings a millisecond."""
    return 1 / (1000 * settings.half_life) if settings.half_life else 0.0


def add_views(latest: Array, counts: Array, rate: float, rows: Array, views: Events) -> None:
    """Count view `i` into row `rows[i]`, in place.

    `counts` holds the views as of `latest`, the time of the user's newest one: a view that is
    `age` older counts 2 ** (-age / half_life). That sum has no order, so a late view gives the
    same counts as a punctual one.
    """
    columns = (rows, "i8"), (views.topics, "i4"), (views.ts, "i8"), (views.weights, "f4")
    _add(
        latest,
        counts,
        rate,
        *(np.require(column, kind, ["C", "W", "A"]) for column, kind in columns),
    )


class EventCounter:
    """Counts views into records that its caller keeps. A record of zero bytes is a new user.

    It is for programs that want counters alone. It knows nothing of logins or consent, and `seen`
    holds hashes of only the last `events.remember` event ids.
    """

    def __init__(self, settings: EventSettings, schema: Schema) -> None:
        self.rule, self._rate = LevelRule.of(settings, schema), decay_rate(settings)
        self.dtype = np.dtype(
            [
                ("latest", "<i8"),
                ("marked", "<u4"),
                ("seen", "<u4", (settings.remember,)),
                ("counts", "<f4", (len(schema),)),
            ]
        )

    def add(self, counters: Array, rows: Array, events: Events) -> int:
        """Count event `i` into `counters[rows[i]]`, in place. Returns how many were repeats."""
        if counters.dtype != self.dtype or counters.ndim != 1 or len(rows) != len(events):
            raise ValueError("expected a row of this counter's dtype for each event")
        rows, events = (
            np.asarray(rows)[events.topics > Act.ERASE],
            events[events.topics > Act.ERASE],
        )
        for places, limit in ((rows, len(counters)), (events.topics, len(self.rule.edges))):
            if len(places) and (places.min() < 0 or places.max() >= limit):
                raise IndexError("an event's row or topic is out of range")
        touched, rows = np.unique(rows, return_inverse=True)
        own = {
            name: np.ascontiguousarray(counters[name][touched]) for name in self.dtype.names or ()
        }
        new, hashes = np.ones(len(rows), bool), events.marks.astype(np.uint64)
        ids = (hashes * (marks.origins(hashes) != marks.UNNUMBERED)).astype(np.uint32)
        _drop_repeats(own["seen"], own["marked"], rows, ids, new)
        add_views(own["latest"], own["counts"], self._rate, rows[new], events[new])
        for name, column in own.items():
            counters[name][touched] = column
        return len(new) - int(np.count_nonzero(new))

    def levels(self, counters: Array) -> Array:
        """uint8 [user, topic]. They hold as of `counters["latest"]`, the profile's `ts`."""
        return self.rule.cut(counters["counts"])[0]


@kernel
def _drop_repeats(seen: Array, marked: Array, rows: Array, ids: Array, new: Array) -> None:
    for i in range(len(rows)):
        for mark in seen[rows[i]]:
            new[i] &= mark != ids[i] or not ids[i]
        if new[i] and ids[i]:
            at = int(marked[rows[i]]) % seen.shape[1]
            seen[rows[i], at], marked[rows[i]] = ids[i], at + 1


@kernel
def _add(
    latest: Array, counts: Array, rate: float, rows: Array, topics: Array, ts: Array, weights: Array
) -> None:
    for i in range(len(rows)):
        row, ahead, weight = rows[i], ts[i] - latest[rows[i]], float(weights[i])
        if not weight:
            continue
        if rate and ahead > 0:
            kept = 2.0 ** (-ahead * rate)
            for topic in range(counts.shape[1]):
                if counts[row, topic]:
                    counts[row, topic] = max(counts[row, topic] * kept, _LEAST_COUNT)
        elif rate:
            weight = max(weight * 2.0 ** (ahead * rate), _LEAST_COUNT)
        latest[row] += max(ahead, 0)
        counts[row, topics[i]] += weight
