"""How many segments there are.

A map proposes clusters. About twice as many are fitted from them and merged back, one pair at a
time, and the sequence of merges is the judge. Where the audience falls into distinct groups,
merges jump from trivial to costly at one k: a *gap*. Where it does not, each segment has a
*price*, a share of the cost that it must save.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.merging import Stage, stages
from cordstream.algorithms.points import Points
from cordstream.algorithms.seeding import grow
from cordstream.compiled import Array

PRICE = 0.02
MOST_WITHOUT_GAP = 32
_MOST_FITTED = 96
_GAP, _GAP_AT_PRESENT_K = 1.8, 1.4  # a lower bar for the k in use, so that it does not flap
_LEAST_SHARE = 0.001  # a smaller cluster's centroid is mostly noise


class Choice(NamedTuple):
    centroids: Array
    gap: bool


def choose(
    points: Points,
    proposed: Array,
    rng: np.random.Generator,
    least_users: float = 1,
    present_k: int = 0,
) -> Choice:
    many = min(2 * len(proposed) + 24, _MOST_FITTED)
    centroids = grow(points, proposed[: many // 2], many, rng)
    centroids = fuzzy_centroids.refine(
        points, centroids, fuzzy_centroids.SHARP, max_iterations=8
    ).centroids
    sequence = list(stages(points, centroids, max(least_users, _LEAST_SHARE * points.users)))
    gaps = [
        (gap, stage)
        for finer, stage in pairwise([None, *sequence[:-1]])
        if stage is not None
        and (gap := _gap(points, finer, stage, total=sequence[-1].cost))
        >= (_GAP_AT_PRESENT_K if len(stage.users) == present_k else _GAP)
    ]
    if gaps:
        return Choice(max(gaps, key=lambda pair: pair[0])[1].centroids, gap=True)
    worthwhile = (s for s in sequence if s.loss >= PRICE * s.cost)
    return Choice(next(s for s in worthwhile if len(s.users) <= MOST_WITHOUT_GAP).centroids, False)


def _gap(points: Points, finer: Stage | None, stage: Stage, total: float) -> float:
    """How much harder it is to merge two of these clusters than the two that were merged last."""
    if finer is None:  # nothing is finer: measure against one level's step
        step = points.geometry.delta[points.geometry.lowest, 1].mean()
        return float(stage.closest / step) if stage.cost < 0.1 * total else 0
    # Clusters can be far apart while one of them still holds several audiences.
    share, own_cost = stage.users.max() / points.users, stage.costs[stage.users.argmax()]
    if share > 0.7:
        # Shedding a few users from a broad audience is no segmentation, least of all near ones.
        near = stage.closest < own_cost / share
        bar = max(0.01 * total, (0.03 if near else 0.05 if share > 0.92 else 0.08) * own_cost)
    else:
        bar = max(0.025 * total, 0.1 * stage.cost)
    if finer.loss > bar:
        return 0
    dust = 1e-9 * total
    return float(np.sqrt(stage.loss / (finer.loss + dust) * stage.closest / (finer.apart + dust)))
