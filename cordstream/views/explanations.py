"""Why a profile is in its segments."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from cordstream.compiled import Array
from cordstream.model.model import Model
from cordstream.records.record import last_seen
from cordstream.schema.topics import UNKNOWN, Level
from cordstream.store.reader import Reader
from cordstream.wire.memberships import Membership, Share

_DECIDING_TOPICS = 5


class Distance(Struct):
    id: int
    name: str
    distance: float


class DecidingTopic(Struct):
    """`margin` is how much nearer this topic puts the first segment than the second."""

    topic: str
    level: Level
    margin: float


class Explanation(Struct, omit_defaults=True):
    profile: dict[str, Level | None]
    distances: list[Distance]
    topics: list[DecidingTopic]
    tiers: list[Share]
    last_seen: int | None = None


class Explained(Membership):
    explain: Explanation | None = None
    last_seen: int | None = None  # in milliseconds


class Subject(NamedTuple):
    """The profile to explain."""

    ranks: Array
    scaled_from: int = 0
    last_seen: int | None = None

    @classmethod
    def of(cls, record: Any) -> Subject:
        return cls(record["levels"], int(record["scaled_from"]), int(last_seen(record)))


def explained(state: Reader, membership: Membership, subject: Subject) -> Explained:
    return Explained(*astuple(membership), _explanation(state, subject), subject.last_seen)  # type: ignore[call-arg]


def _explanation(state: Reader, subject: Subject) -> Explanation:
    (ranks, scaled_from, seen), model = subject, state.model
    profile = state.schema.describe(ranks.tolist())
    if model is None or (ranks == UNKNOWN).all():
        return Explanation(profile, [], [], [], seen)
    levels = np.ascontiguousarray(ranks[None])
    nearest = model.scorer(levels)
    which = nearest.which[0][nearest.which[0] >= 0]
    distances = [
        Distance(model.ids[i], state.catalogue.name(model, model.ids[i]), round(float(distance), 4))
        for i, distance in zip(which, nearest.distance[0], strict=False)
    ]
    topics, tiers = _deciding_topics(model, ranks, which), _tiers(model, levels, scaled_from)
    return Explanation(profile, distances, topics, tiers, seen)


def _deciding_topics(model: Model, ranks: Array, which: Array) -> list[DecidingTopic]:
    geometry, known = model.geometry, np.flatnonzero(ranks != UNKNOWN)
    # With one segment, the runner-up is the whole audience.
    rivals = np.vstack([model.centroids[which], geometry.audience])[:2]
    costs = geometry.costs(rivals)[:, geometry.lowest[known] + ranks[known]]
    margins = costs[1] - costs[0]
    deciding = np.argsort(-np.abs(margins), kind="stable")[:_DECIDING_TOPICS]
    topics = model.schema.topics
    return [
        DecidingTopic(topics[t].name, topics[t].levels[ranks[t]], round(float(margin), 4))
        for t, margin in zip(known[deciding], margins[deciding], strict=True)
    ]


def _tiers(model: Model, levels: Array, scaled_from: int) -> list[Share]:
    [which], [first] = model.tiers_of(levels, np.array([scaled_from]))
    return [
        Share(int(tier) + 1, round(float(weight), 4))
        for tier, weight in zip(which, (first, 1 - first), strict=True)
        if tier >= 0
    ]
