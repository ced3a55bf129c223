"""How many segments there are.

A map proposes clusters. About twice as many are fitted from them and merged back, one pair at a
time, and the sequence of merges is the judge. Where the audience falls into distinct groups,
merges jump from trivial to costly at one k, which is called a *gap*. Where it does not, each
segment has a *price*: a share of the cost that it must save.

Balanced weighting is for selling tastes, and heavy readers' tastes save little of the cost however
real they are. Without a gap it therefore has a *quota* too: as many segments as its users can fill.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.merging import Stage, stages
from cordstream.algorithms.points import Points
from cordstream.algorithms.seeding import grow
from cordstream.compiled import Array
from cordstream.schema.limits import MAX_SEGMENTS

PRICE = 0.02
MOST_WITHOUT_GAP = 32
_USERS_PER_SEGMENT = 75  # half as many again as the daemon's least, since segments differ in size
_FEWEST_USERS_PER_SEGMENT = 10  # on average
_MOST_BY_QUOTA = 28  # which leaves room for audiences that come later
_MOST_FITTED_AT_FIRST = 96
_GAP, _WIDE_GAP = 1.8, 3  # the second is for more than MOST_WITHOUT_GAP groups
_LEAST_SHARE = 0.001  # a smaller cluster's centroid is mostly noise
_BORDER, _MOST_ON_BORDERS = 0.25, 0.05


class Choice(NamedTuple):
    centroids: Array  # to start from; there may be fewer than `k`
    k: int
    gap: bool


def quota(points: Points) -> int:
    """The fewest segments for an audience that shows no gap."""
    if points.geometry.weighting == "equal":
        return 1
    return min(max(int(points.users // _USERS_PER_SEGMENT), 1), _MOST_BY_QUOTA)


def choose(
    points: Points, proposed: Array, rng: np.random.Generator, least_users: float = 1
) -> Choice:
    many = min(max(2 * len(proposed) + 24, 2 * quota(points)), _MOST_FITTED_AT_FIRST)
    least_users = max(least_users, _LEAST_SHARE * points.users)
    finer = sequence = _merges(points, proposed[: many // 2], many, rng, least_users)
    grouped = _widest_gap(points, sequence)
    while many <= MAX_SEGMENTS and _may_hide_groups(finer, grouped, many):
        many = min(2 * many, MAX_SEGMENTS + 32)
        finer = _merges(points, finer[0].centroids, many, rng, least_users)
        grouped = _widest_gap(points, finer) or grouped
    if grouped:
        return Choice(grouped.centroids, len(grouped.users), gap=True)
    price = min(PRICE, 1 / len(points.geometry.sizes))  # among very many topics, none is 2%
    worthwhile = (stage for stage in sequence if stage.loss >= price * stage.cost)
    # In a small table every row saves its price, merely by being a large share of the rows.
    most = min(MOST_WITHOUT_GAP, max(int(points.users // _FEWEST_USERS_PER_SEGMENT), 2))
    k = max(quota(points), next(n for stage in worthwhile if (n := len(stage.users)) <= most))
    return Choice(next(stage for stage in sequence if len(stage.users) <= k).centroids, k, False)


def _merges(
    points: Points, start: Array, many: int, rng: np.random.Generator, least_users: float
) -> list[Stage]:
    centroids = grow(points, start, many, rng)
    fit = fuzzy_centroids.refine(points, centroids, fuzzy_centroids.SHARP, max_iterations=8)
    return list(stages(points, fit.centroids, least_users))


def _may_hide_groups(sequence: list[Stage], grouped: Stage | None, fitted: int) -> bool:
    """Whether there may be more groups than were fitted.

    There may if a gap needs nearly all of them, or if not even the cheapest merge is trivial.
    """
    finest = sequence[0]
    if len(finest.users) <= 0.75 * fitted:
        return False
    if grouped and len(grouped.users) > 0.75 * fitted:
        return True
    usual_loss = np.median([stage.loss for stage in sequence[:-1]])
    usual_spread = np.median(finest.costs * finest.users.sum() / finest.users)
    return bool(finest.loss > usual_loss / 2 and finest.closest > usual_spread / 8)


def _widest_gap(points: Points, sequence: list[Stage]) -> Stage | None:
    gaps = [
        (_gap(points, finer, stage, total=sequence[-1].cost), stage)
        for finer, stage in pairwise([None, *sequence[:-1]])
        if stage is not None and len(stage.users) <= MAX_SEGMENTS
    ]
    for gap, stage in sorted(gaps, key=lambda pair: -pair[0]):
        wide_enough = gap >= (_GAP if len(stage.users) <= MOST_WITHOUT_GAP else _WIDE_GAP)
        if wide_enough and (quota(points) <= len(stage.users) or _are_distinct(points, stage)):
            return stage
    return None


def _are_distinct(points: Points, stage: Stage) -> bool:
    """Whether clusters are real groups, and so a reason to have fewer segments than the quota.

    Light and heavy readers show a gap too, but many readers lie on the border between them. So do
    a few robots beside everyone else, but they leave most of the audience in one broad cluster.
    """
    largest = stage.users.argmax()
    if stage.users[largest] > 0.7 * points.users and stage.costs[largest] > 0.1 * stage.loss:
        return False
    which, distance = points.nearest(stage.centroids)
    apart = points.geometry.between(stage.centroids, stage.centroids)[which[:, 0], which[:, 1]]
    return points.average(distance[:, 1] - distance[:, 0] < _BORDER * apart) < _MOST_ON_BORDERS


def _gap(points: Points, finer: Stage | None, stage: Stage, total: float) -> float:
    """How much harder it is to merge two of these clusters than the two that were merged last."""
    if finer is None:  # nothing is finer: measure against their own spread, or a level's step
        step = points.geometry.delta[points.geometry.lowest, 1].mean()
        return float(stage.closest / (step if stage.cost < 0.1 * total else stage.cost))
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
