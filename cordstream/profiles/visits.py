"""Visits, and the cleaning of a web log that Bhatia and Dixit describe."""

from collections import Counter

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.events import dwell_weights
from cordstream.profiles.marks import mixed
from cordstream.profiles.settings import EventSettings

VIEW = np.dtype(
    [
        ("user", "i4"),
        ("topic", "i4"),
        ("ts", "i8"),
        ("page", "u8"),
        ("weight", "f4"),
        ("mark", "u8"),
        ("login", "?"),
    ]
)


def clean_visits(views: Array, settings: EventSettings) -> tuple[Array, Array, Counter[str]]:
    """The views that stay, by user and time; where visits start in them; and what was dropped.

    Repeats go first, then rare pages, then the visits that are too long or too short.
    """
    dropped: Counter[str] = Counter()

    def keep(wanted: Array, reason: str) -> Array:
        dropped[reason] += len(wanted) - int(np.count_nonzero(wanted))
        return views[wanted]

    views = views[np.lexsort((views["topic"], views["ts"], views["user"]))]
    if views["mark"].any():
        wanted, pairs = views["mark"] == 0, mixed(views["mark"], views["user"])
        wanted[np.unique(pairs, return_index=True)[1]] = True
        views = keep(wanted, "repeated")
    if settings.min_page_views > 1:
        _, page, totals = np.unique(views["page"], return_inverse=True, return_counts=True)
        views = keep(totals[page] >= settings.min_page_views, "of rare pages")

    gaps = np.diff(views["ts"], prepend=0) / 1000
    opens = (np.diff(views["user"], prepend=-1) != 0) | (gaps > settings.visit_gap)
    if settings.dwell_from_gaps:  # a visit's last view has no known dwell
        views["weight"] = dwell_weights(np.roll(np.where(opens, 0, gaps), -1), settings)
    starts = np.flatnonzero(opens)
    sizes = np.diff(starts, append=len(views))
    seconds = (views["ts"][starts + sizes - 1] - views["ts"][starts]) / 1000
    usual = (sizes >= settings.min_visit_views) & (seconds <= (settings.max_visit or np.inf))
    wanted = np.repeat(usual, sizes)
    return keep(wanted, "in visits too short or too long"), opens[wanted], +dropped
