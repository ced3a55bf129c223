"""FuzzyCentroids (Hoebel and Kreuzer 2010, §3.1) with two neighbours (Hu et al. 2017).

An iteration finds each point's two nearest centroids, gives it memberships u ∝ d^(−1/(m−1)) in
them, and adds u^m times its histogram to each. With memberships in every centroid, as printed,
all the centroids slide to the mean.
"""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.geometry import fill_costs, normalise_into
from cordstream.algorithms.nearest import (
    Nearest,
    SparseRows,
    empty_table,
    fill_table,
    nearest_to_rows,
)
from cordstream.algorithms.points import Points, accumulate
from cordstream.algorithms.seeding import grow
from cordstream.compiled import Array, kernel, subroutine
from cordstream.compiled.cores import shared_map

FUZZIFIER = 1.3
SHARP = 1.05  # nearly k-means
STARTS = 20
_WORTH_SHARING = 50_000  # stored cells
_FINALISTS, _POINTS_PER_CENTROID = 5, 100
_KNOTS = 4096
_NEGLIGIBLE = 1e-5  # of the nearest's share: a runner-up's that is not worth adding


class Fit(NamedTuple):
    centroids: Array  # [centroid, cell]: the checkpoint that a warm start resumes from
    cost: float
    iterations: int


class _Workspace(NamedTuple):
    sums: Array  # [centroid, cell]: costs, and then histograms
    masses: Array
    table: Array
    nearest: Nearest
    shares: Array  # [point, 2]


def refine(
    points: Points,
    centroids: Array,
    fuzzifier: float = FUZZIFIER,
    max_iterations: int = 100,
    tolerance: float = 1e-3,
) -> Fit:
    """Iterate until no weight moves by more than `tolerance`."""
    geometry, k = points.geometry, len(centroids)
    centroids = np.array(centroids, np.float64, order="C")
    table, nearest = empty_table(k, 1 + geometry.n_cells), Nearest.empty(len(points))
    work = _Workspace(
        np.empty_like(centroids), np.empty(k), table, nearest, np.empty((len(points), 2))
    )
    fixed = points.rows, points.counts, geometry.offsets, geometry.delta, _powers(fuzzifier)
    iterations = _iterate(*fixed, int(max_iterations), float(tolerance), centroids, work)
    return Fit(centroids, points.cost(nearest.which[:, 0]), iterations)


def settle(points: Points, centroids: Array, fuzzifier: float = FUZZIFIER) -> Fit:
    """`refine`, with sharper memberships where the given ones would blur the clusters.

    Over many noisy topics every point is nearly as far from its runner-up as from its nearest
    centroid, and a large cluster then drags a small one's centroid into itself.
    """
    fuzzy, sharp = refine(points, centroids, fuzzifier), refine(points, centroids, SHARP)
    return sharp if fuzzy.cost > 1.004 * sharp.cost else fuzzy


def cold_fit(
    points: Points,
    k: int,
    rng: np.random.Generator,
    starts: int = STARTS,
    fuzzifier: float = FUZZIFIER,
    given: Iterable[Array] = (),
) -> Fit:
    """The best of many starts, `given` ones included. The early rounds run on fewer points."""
    seeds = [*given, *[np.empty((0, points.geometry.n_cells))] * starts]
    few = points.thinned(_POINTS_PER_CENTROID * max(k, 8), rng) if starts else points
    field = _race(few, seeds, k, _FINALISTS, rng)
    return settle(points, _race(points, field, k, 1, rng)[0], fuzzifier)


def _race(
    points: Points, field: list[Array], k: int, winners: int, rng: np.random.Generator
) -> list[Array]:
    """Grow each start to `k` centroids, and halve the field until few enough are left."""
    pays = len(points.rows.cells) > _WORTH_SHARING
    # Each start has its own generator, so that the order in which they run changes nothing.
    pairs = zip(field, rng.spawn(len(field)), strict=True)
    field = list(shared_map(lambda pair: grow(points, pair[0][:k], k, pair[1]), pairs, pays))
    while len(field) > winners:
        fits = shared_map(partial(refine, points, fuzzifier=SHARP, max_iterations=4), field, pays)
        field = [fit.centroids for fit in sorted(fits, key=lambda fit: fit.cost)[: len(field) // 2]]
    return field


@cache
def _powers(fuzzifier: float) -> Array:
    """[knot, 2]: u^m of the nearest and the runner-up, as d₁ / d₂ goes from 0 to 1."""
    odds = np.linspace(0, 1, _KNOTS + 1) ** (1 / (fuzzifier - 1))
    powers = (np.column_stack([np.ones_like(odds), odds]) / (1 + odds[:, None])) ** fuzzifier
    return np.where(powers < _NEGLIGIBLE * powers[:, :1], 0, powers)


@subroutine
def _interpolate(distance: Array, powers: Array, shares: Array) -> None:
    """Read u^m from a table: three calls of `pow` would cost more than the distances do."""
    for i in range(len(distance)):
        place = _KNOTS * (distance[i, 0] / distance[i, 1] if distance[i, 1] > 0 else 1.0)
        knot = min(int(place), _KNOTS - 1)
        for j in range(2):
            low, high = powers[knot, j], powers[knot + 1, j]
            shares[i, j] = low + (high - low) * (place - knot)


@kernel
def _iterate(
    rows: SparseRows,
    counts: Array,
    offsets: Array,
    delta: Array,
    powers: Array,
    max_iterations: int,
    tolerance: float,
    centroids: Array,
    work: _Workspace,
) -> int:
    """Move `centroids`, and leave each point's nearest among the last ones in `work`."""
    iterations, moved = 0, np.inf
    while True:
        fill_costs(centroids, offsets, delta, True, work.sums)
        fill_table(work.sums, offsets[:-1], work.table)
        nearest_to_rows(rows, work.table, work.nearest)
        if iterations >= max_iterations or moved <= tolerance:
            return iterations
        _interpolate(work.nearest.distance, powers, work.shares)
        accumulate(rows, counts, offsets, work.nearest.which, work.shares, work.sums, work.masses)
        iterations, moved = iterations + 1, normalise_into(work.sums, offsets, centroids)
