"""FuzzyCentroids (Hoebel and Kreuzer 2010, §3.1) with two neighbours (Hu et al. 2017).

An iteration finds each point's two nearest centroids, gives it memberships u ∝ d^(−1/(m−1)) in
them, and adds u^m times its histogram to each. With memberships in every centroid, as printed,
all the centroids slide to the mean.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.nearest import Nearest
from cordstream.algorithms.points import Points
from cordstream.compiled import Array, kernel
from cordstream.compiled.ops import LANES

FUZZIFIER = 1.3
SHARP = 1.05  # nearly k-means
STARTS = 20
_KNOTS = 4096


class Fit(NamedTuple):
    centroids: Array  # [centroid, cell]: the checkpoint that a warm start resumes from
    cost: float
    iterations: int


def step(points: Points, centroids: Array, fuzzifier: float = FUZZIFIER) -> tuple[Array, Nearest]:
    """One iteration: the next centroids, and each point's nearest among the present ones."""
    nearest = points.nearest(centroids)
    shares = np.empty(nearest.distance.shape)
    _interpolate(nearest.distance, _powers(fuzzifier), shares)
    histograms = points.histograms(nearest.which, len(centroids), shares)
    return points.geometry.normalise(histograms, centroids), nearest


def refine(
    points: Points,
    centroids: Array,
    fuzzifier: float = FUZZIFIER,
    max_iterations: int = 100,
    tolerance: float = 1e-3,
) -> Fit:
    """Iterate until no weight moves by more than `tolerance`."""
    iterations, moved = 0, np.inf
    while iterations < max_iterations and moved > tolerance:
        before, (centroids, _) = centroids, step(points, centroids, fuzzifier)
        iterations, moved = iterations + 1, np.abs(centroids - before).max()
    return Fit(centroids, points.cost(points.nearest(centroids).which[:, 0]), iterations)


def settle(points: Points, centroids: Array, fuzzifier: float = FUZZIFIER) -> Fit:
    """`refine`, with sharper memberships where the given ones would blur the clusters.

    Over many noisy topics every point is nearly as far from its runner-up as from its nearest
    centroid, and a large cluster then drags a small one's centroid into itself.
    """
    fuzzy, sharp = refine(points, centroids, fuzzifier), refine(points, centroids, SHARP)
    return sharp if fuzzy.cost > 1.004 * sharp.cost else fuzzy


def grow(points: Points, centroids: Array, k: int, rng: np.random.Generator) -> Array:
    """Add centroids until there are `k`, or until every point has one of its own.

    This is greedy k-means++: each is the best of a few points drawn in proportion to how much
    nearer a centroid could be to them.
    """
    if not len(centroids):
        first = rng.choice(len(points), 1, p=points.counts / points.users)
        centroids = points.centroids(points.shares(first))
    distance = points.nearest(centroids).distance[:, 0].copy()
    while len(centroids) < k:
        excess = distance - points.spreads
        odds = np.cumsum(points.counts * np.where(excess > 1e-4 * (1 + distance), excess, 0))
        if odds[-1] <= 0:
            break
        drawn = np.searchsorted(odds, odds[-1] * rng.random(LANES), "right")
        candidates = points.centroids(points.shares(drawn))
        distances = np.minimum(points.distances(candidates), distance[:, None])
        best = (points.counts.astype(np.float32) @ distances).argmin()
        centroids, distance = np.vstack([centroids, candidates[best]]), distances[:, best]
    return centroids


def cold_fit(
    points: Points,
    k: int,
    rng: np.random.Generator,
    starts: int = STARTS,
    fuzzifier: float = FUZZIFIER,
    given: Iterable[Array] = (),
) -> Fit:
    """The best of many starts, `given` ones included. Each round drops the costlier half."""
    nothing = np.empty((0, points.geometry.n_cells))
    field = [grow(points, start[:k], k, rng) for start in [*given, *[nothing] * starts]]
    while len(field) > 1:
        fits = [refine(points, centroids, SHARP, max_iterations=4) for centroids in field]
        fits.sort(key=lambda fit: fit.cost)
        field = [fit.centroids for fit in fits[: len(fits) // 2]]
    return settle(points, field[0], fuzzifier)


@cache
def _powers(fuzzifier: float) -> Array:
    """[knot, 2]: u^m of the nearest and the runner-up, as d₁ / d₂ goes from 0 to 1."""
    odds = np.linspace(0, 1, _KNOTS + 1) ** (1 / (fuzzifier - 1))
    return np.asarray(
        (np.column_stack([np.ones_like(odds), odds]) / (1 + odds[:, None])) ** fuzzifier
    )


@kernel
def _interpolate(distance: Array, powers: Array, shares: Array) -> None:
    """Read u^m from a table: three calls of `pow` would cost more than the distances do."""
    for i in range(len(distance)):
        place = _KNOTS * (distance[i, 0] / distance[i, 1] if distance[i, 1] > 0 else 1.0)
        knot = min(int(place), _KNOTS - 1)
        for j in range(2):
            low, high = powers[knot, j], powers[knot + 1, j]
            shares[i, j] = low + (high - low) * (place - knot)
