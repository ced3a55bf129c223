"""A made-up news site whose readers drift, as a stream of clicks turned into profiles."""

from collections.abc import Iterator

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.counter import EventCounter
from cordstream.profiles.edges import DEFAULT_LEVELS
from cordstream.profiles.events import Events
from cordstream.profiles.settings import EventSettings
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.schema.units import Duration

TOPICS = (
    *("news", "politics", "business", "markets", "tech", "science", "football", "tennis"),
    *("travel", "food", "film", "music", "health", "weather"),
)
SCHEMA = Schema.uniform(TOPICS, DEFAULT_LEVELS)
TICK_S = 0.25
_READERS, _VISITS_PER_TICK, _SEASON_TICKS = 20_000, 500, 480

# A persona: its share of readers, its views per visit, and what it reads.
_PERSONAS: tuple[tuple[float, int, dict[str, float]], ...] = (
    (0.20, 16, {"news": 6, "politics": 5, "business": 1}),
    (0.17, 16, {"football": 8, "news": 2}),
    (0.12, 20, {"markets": 6, "business": 5, "tech": 2}),
    (0.12, 18, {"tech": 6, "science": 5, "film": 1}),
    (0.11, 20, {"food": 6, "travel": 4, "health": 3}),
    (0.11, 18, {"film": 5, "music": 6}),
    (0.17, 5, {"weather": 6, "news": 2}),
    (0.15, 20, {"tennis": 8, "travel": 2, "football": 1}),  # only while the tournament is on
)


def profiles(now_ms: Iterator[int], seed: int = 0) -> Iterator[ProfileBatch]:
    """Every reader's first visit, and then a batch for each tick of `now_ms`."""
    rng, ids = (
        np.random.default_rng(seed),
        Texts.of(f"reader-{n + 1}" for n in range(_READERS)),
    )
    counter = EventCounter(EventSettings(half_life=Duration(4)), SCHEMA)
    counters = np.zeros(_READERS, counter.dtype)
    shares, depths = (np.array([persona[i] for persona in _PERSONAS]) for i in (0, 1))
    tastes = np.array([[likes.get(topic, 0.04) for topic in TOPICS] for *_, likes in _PERSONAS])
    usual = rng.choice(len(shares) - 1, _READERS, p=shares[:-1] / shares[:-1].sum())
    fans = rng.random(_READERS) < shares[-1]
    for tick, ms in enumerate(now_ms):
        visitors = rng.choice(_READERS, _VISITS_PER_TICK if tick else _READERS, replace=False)
        in_season = 0.08 < tick / _SEASON_TICKS % 1 < 0.55
        personas = np.where(fans[visitors] & in_season, len(shares) - 1, usual[visitors])
        views = rng.poisson(
            depths[personas, None] * (tastes / tastes.sum(1, keepdims=True))[personas]
        )
        rows, topics = (np.repeat(places, views[views > 0]) for places in np.nonzero(views))
        counter.add(counters, visitors[rows], _events(ids[visitors[rows]], topics, ms))
        levels, scaled_from = counter.rule.cut(counters["counts"][visitors])
        yield ProfileBatch.of(ids[visitors], levels, ms, scaled_from=scaled_from)


def _events(users: Texts, topics: Array, ms: int) -> Events:
    ones = np.ones(len(topics))
    return Events(users, topics, ones * ms, ones, ones * 0, np.arange(len(topics)))
