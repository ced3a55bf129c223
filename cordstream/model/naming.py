"""Readable names, from what sets a segment apart from the audience."""

from collections import Counter

import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array

_USUAL_PARTS, _MOST_PARTS = 3, 6


def name_segments(geometry: Geometry, centroids: Array) -> list[str]:
    """Names such as "sports high, news medium". Namesakes get more parts until they differ."""
    if len(centroids) == 1:
        return ["everyone"]
    costs = geometry.costs(np.vstack([geometry.audience, centroids]))
    apart = geometry.per_topic(centroids * (costs[0] - costs[1:]))
    ranks = geometry.reference_ranks(np.vstack([geometry.audience, centroids]))
    parts = [_parts(geometry, *pair, ranks[0]) for pair in zip(apart, ranks[1:], strict=True)]
    names = [", ".join(part[:count]) for part, count in parts]
    for extra in range(1, _MOST_PARTS):
        taken = Counter(names)
        names = [
            name if taken[name] == 1 else ", ".join(part[: min(count + extra, _MOST_PARTS)])
            for name, (part, count) in zip(names, parts, strict=True)
        ]
    seen: Counter[str] = Counter()
    for i, name in enumerate(names):
        seen[name] += 1
        names[i] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _parts(geometry: Geometry, apart: Array, ranks: Array, usual: Array) -> tuple[list[str], int]:
    """Phrases, most telling first, and how many of them a name should have."""
    # An advertiser asks what a segment likes before what it lacks.
    telling = apart * np.where(ranks == usual, 0.01, np.where(ranks == 0, 0.25, 1))
    order = np.argsort(-telling, kind="stable")
    topics = geometry.schema.topics
    phrases = [f"{topics[t].name} {topics[t].levels[ranks[t]]}" for t in order[:_MOST_PARTS]]
    return phrases, int(np.count_nonzero(telling[order[:_USUAL_PARTS]] >= 0.2 * telling.max()))
