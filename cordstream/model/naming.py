"""Names that tell an advertiser who is in a segment."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.schema.limits import MAX_NAME_CHARS

_USUAL_PARTS, _MOST_PARTS = 3, 6
_NO_INTEREST = {"no", "none", "0", "0.0", "false"}
_MOST_CHARS = MAX_NAME_CHARS - 8  # which leaves room for a namesake's number
_LIGHT = 0.8  # of the audience's mean level


class _Parts(NamedTuple):
    phrases: list[str]  # the most telling first
    needed: int  # how many of them the name needs, unless it has a namesake

    def name(self, extra: int) -> str:
        phrases = self.phrases[: min(self.needed + extra, _MOST_PARTS)]
        while len(phrases) > 1 and len(", ".join(phrases)) > _MOST_CHARS:
            phrases = phrases[:-1]
        name, half = ", ".join(phrases), _MOST_CHARS // 2 - 1
        return name if len(name) <= _MOST_CHARS else f"{name[:half]}…{name[-half:]}"


def name_segments(geometry: Geometry, histograms: Array) -> list[str]:
    """Names such as "sports high, news medium", from the histograms of each segment's members.

    A level in a name is the members' median, so at least half of them have it or go beyond it. A
    segment that no topic sets apart is called "light readers" or "mixed readers".
    """
    if len(histograms) == 1:
        return ["everyone"]
    audience = geometry.normalise(histograms.sum(axis=0))
    shares = np.vstack([audience, geometry.normalise(histograms, audience)])
    costs = geometry.costs(shares)
    apart = geometry.per_topic(shares * (costs[0] - costs))
    typical = _typical_ranks(geometry, shares)
    means = geometry.per_topic(shares * geometry.rank_of)
    parts = [
        _parts(geometry, apart[s], typical[[0, s]], means[[0, s]]) for s in range(1, len(shares))
    ]
    names = [part.name(0) for part in parts]
    for extra in range(1, _MOST_PARTS):
        taken = Counter(names)
        names = [n if taken[n] == 1 else p.name(extra) for n, p in zip(names, parts, strict=True)]
    seen: Counter[str] = Counter()
    for i, name in enumerate(names):
        seen[name] += 1
        names[i] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _typical_ranks(geometry: Geometry, shares: Array) -> Array:
    """[row, topic]: the median rank, or the commonest of an unordered topic."""
    columns = [
        (np.cumsum(part, axis=1) > 0.5).argmax(axis=1) if topic.ordered else part.argmax(axis=1)
        for topic, part in zip(geometry.schema.topics, geometry.split(shares), strict=True)
    ]
    return np.column_stack(columns)


def _parts(geometry: Geometry, apart: Array, typical: Array, means: Array) -> _Parts:
    """`typical` and `means` are [2, topic]: the audience's ranks, and then the segment's."""
    topics, (usual, ranks) = geometry.schema.topics, typical
    ordered = np.array([topic.ordered for topic in topics])
    # Where the lowest level means no interest, only more interest than usual says who they are.
    interest = ordered & [str(topic.levels[0]).lower() in _NO_INTEREST for topic in topics]
    keener = means[1] > means[0]
    telling = np.where(interest, keener & (ranks > 0), ranks != usual)
    order = np.argsort(-apart, kind="stable")
    told = order[telling[order]][:_MOST_PARTS]
    hinted = order[(interest & keener & ~telling)[order]][:_MOST_PARTS]
    phrases = [f"{topics[t].name} {topics[t].levels[ranks[t]]}" for t in told]
    hints = [f"some {topics[t].name}" for t in hinted]
    # A topic that explains little beside what the segment lacks would give a false picture.
    if len(told) and apart[told[0]] >= 0.1 * apart.max():
        strong = np.count_nonzero(apart[told[:_USUAL_PARTS]] >= 0.2 * apart[told[0]])
        return _Parts(phrases + hints, int(strong))
    light = means[1, ordered].sum() < _LIGHT * means[0, ordered].sum()
    return _Parts(["light readers" if light else "mixed readers", *phrases, *hints], 1)
