"""Why a profile is in its segments."""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from cordstream.compiled import Array
from cordstream.model.model import Model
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


class Explanation(Struct):
    profile: dict[str, Level | None]
    distances: list[Distance]
    topics: list[DecidingTopic]
    tiers: list[Share]


class Explained(Membership):
    explain: Explanation | None = None


def explained(state: Reader, membership: Membership, ranks: Array, scaled_from: int) -> Explained:
    profile, model = state.schema.describe(ranks.tolist()), state.model
    if model is None or (ranks == UNKNOWN).all():
        return Explained(*astuple(membership), Explanation(profile, [], [], []))  # type: ignore[call-arg]
    levels = np.ascontiguousarray(ranks[None])
    nearest = model.scorer(levels)
    which = nearest.which[0][nearest.which[0] >= 0]
    distances = [
        Distance(model.ids[i], state.catalogue.name(model, model.ids[i]), round(float(distance), 4))
        for i, distance in zip(which, nearest.distance[0], strict=False)
    ]
    topics, tiers = _deciding_topics(model, ranks, which), _tiers(model, levels, scaled_from)
    return Explained(*astuple(membership), Explanation(profile, distances, topics, tiers))  # type: ignore[call-arg]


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
