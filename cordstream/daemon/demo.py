"""A made-up news site whose readers drift and log in, as a stream of raw clicks."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from cordstream.profiles.edges import DEFAULT_LEVELS
from cordstream.profiles.settings import EventSettings
from cordstream.schema.audiences import Brief
from cordstream.schema.outcomes import KINDS
from cordstream.schema.topics import Schema
from cordstream.schema.units import Duration

TOPICS = (
    *("news", "politics", "business", "markets", "tech", "science", "football", "tennis"),
    *("travel", "food", "film", "music", "health", "weather"),
)
SCHEMA = Schema.uniform(TOPICS, DEFAULT_LEVELS)
TICK_S = 0.25
EVENTS = EventSettings(half_life=Duration(30))
_READERS, _VISITS_PER_TICK, _SEASON_TICKS = 3000, 50, 960
_LOGINS_PER_VISIT, _ADS_PER_TICK = 0.2, 400
AUDIENCES = {
    "sports-fans": Brief(name="Sports fans", rule="football >= medium or tennis >= medium"),
    "travellers": Brief(name="Travellers who eat well", rule="travel >= medium or food >= medium"),
}
CAMPAIGNS = {"boots": "football", "city-breaks": "travel", "laptops": "tech", "pensions": "markets"}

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


class _Click(msgspec.Struct, omit_defaults=True):
    anonymous_id: str
    url: str
    ts: int
    user: str | None = None


def clicks(now_ms: Iterator[int], seed: int = 0) -> Iterator[bytes]:
    """Bodies for `POST /v1/events`: every reader's first visit, and then one for each tick.

    Readers start anonymous, on their phones. `reader-1` is the first to log in.
    """
    rng = np.random.default_rng(seed)
    shares, depths = (np.array([persona[i] for persona in _PERSONAS]) for i in (0, 1))
    tastes = np.array([[likes.get(topic, 0.04) for topic in TOPICS] for *_, likes in _PERSONAS])
    tastes /= tastes.sum(1, keepdims=True)
    usual = rng.choice(len(shares) - 1, _READERS, p=shares[:-1] / shares[:-1].sum())
    fans, logged_in = rng.random(_READERS) < shares[-1], np.arange(_READERS) == 0
    for tick, ms in enumerate(now_ms):
        visitors = rng.choice(_READERS, _VISITS_PER_TICK if tick else _READERS, replace=False)
        logged_in[visitors] |= rng.random(len(visitors)) < _LOGINS_PER_VISIT
        in_season = 0.08 < tick / _SEASON_TICKS % 1 < 0.55
        personas = np.where(fans[visitors] & in_season, len(shares) - 1, usual[visitors])
        views = rng.poisson(depths[personas, None] * tastes[personas])
        rows, topics = (np.repeat(places, views[views > 0]) for places in np.nonzero(views))
        yield msgspec.json.encode(
            [
                _Click(
                    f"phone-{n + 1}",
                    f"/{TOPICS[t]}/",
                    ms,
                    f"reader-{n + 1}" if logged_in[n] else None,
                )
                for n, t in zip(visitors[rows].tolist(), topics.tolist(), strict=True)
            ]
        )


def outcomes(profiles: Callable[[list[str]], list[Any]], seed: int = 0) -> Iterator[bytes]:
    """Bodies for `POST /v1/outcomes`. `profiles` gives some readers' levels.

    Ads are shown at random, and a reader clicks more often on those of a topic that they read.
    """
    rng, names = np.random.default_rng(seed), [*CAMPAIGNS]
    while True:
        users = [f"phone-{n + 1}" for n in rng.integers(0, _READERS, _ADS_PER_TICK)]
        shown, messages = rng.choice(names, len(users)).tolist(), list[Any]()
        for user, campaign, levels in zip(users, shown, profiles(users), strict=True):
            chance = 0.01 + 0.03 * levels[TOPICS.index(CAMPAIGNS[campaign])]
            kinds = KINDS[: 1 + int(np.sum(rng.random() < chance * np.array([1, 0.1])))]
            messages += ({"user": user, "campaign": campaign, "kind": kind} for kind in kinds)
        yield msgspec.json.encode(messages)


def buyers(profiles: Callable[[list[str]], list[Any]]) -> Brief:
    """A lookalike of some readers who have bought a laptop."""
    users = [f"phone-{n + 1}" for n in range(0, _READERS, 3)]
    pairs = zip(users, profiles(users), strict=True)
    seeds: list[str | int] = [user for user, levels in pairs if levels[TOPICS.index("tech")] > 1]
    return Brief(name="Like laptop buyers", seeds=seeds, reach=0.1)
