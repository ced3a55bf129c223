"""Starting centroids, by greedy k-means++.

Each is the best of a few points, drawn in proportion to how much nearer to one they could be.
"""

from typing import NamedTuple

import numpy as np

from cordstream.algorithms.geometry import fill_costs, normalise_into
from cordstream.algorithms.nearest import SparseRows, empty_table, fill_table, row_lanes
from cordstream.algorithms.points import Points, expand
from cordstream.compiled import Array, aligned_zeros, kernel, subroutine
from cordstream.compiled.ops import LANES, least, minimum, splat, store


class _Workspace(NamedTuple):
    odds: Array  # [point], cumulative
    drawn: Array  # [candidate]: a point
    candidates: Array  # [candidate, cell]
    costs: Array  # [candidate, cell]
    table: Array
    distances: Array  # [point, candidate]: to the nearest centroid, were that candidate one


def grow(points: Points, centroids: Array, k: int, rng: np.random.Generator) -> Array:
    """Add centroids until there are `k`, or until every point has one of its own."""
    if len(centroids) >= k:
        return centroids
    if not len(centroids):
        first = rng.choice(len(points), 1, p=points.counts / points.users)
        centroids = points.centroids(points.shares(first))
    geometry, wanted = points.geometry, k - len(centroids)
    distance = points.nearest(centroids).distance[:, 0].copy()
    work = _Workspace(
        np.empty(len(points)),
        np.empty(LANES, np.int64),
        np.empty((LANES, geometry.n_cells)),
        np.empty((LANES, geometry.n_cells)),
        empty_table(LANES, 1 + geometry.n_cells),
        aligned_zeros((len(points), LANES), np.float32),
    )
    added, draws = np.empty((wanted, geometry.n_cells)), rng.random((wanted, LANES))
    fixed = points.rows, points.counts, geometry.offsets, geometry.delta, points.mean
    return np.vstack(
        [centroids, added[: _grow(*fixed, points.spreads, draws, distance, work, added)]]
    )


@subroutine
def _draw(counts: Array, spreads: Array, distance: Array, draws: Array, work: _Workspace) -> bool:
    """False if no point could be any nearer to a centroid."""
    total = 0.0
    for i in range(len(counts)):
        excess = distance[i] - spreads[i]
        total += counts[i] * excess * (excess > 1e-4 * (1 + distance[i]))
        work.odds[i] = total
    for lane in range(LANES):
        low, high = 0, len(counts) - 1
        while low < high:
            middle = (low + high) // 2
            below = work.odds[middle] <= total * draws[lane]
            low, high = (middle + 1, high) if below else (low, middle)
        work.drawn[lane] = low
    return total > 0


@kernel
def _grow(
    rows: SparseRows,
    counts: Array,
    offsets: Array,
    delta: Array,
    mean: Array,
    spreads: Array,
    draws: Array,
    distance: Array,
    work: _Workspace,
    added: Array,
) -> int:
    for count in range(len(added)):
        if not _draw(counts, spreads, distance, draws[count], work):
            return count
        for lane in range(LANES):
            for cell in range(len(mean)):
                work.costs[lane, cell], work.candidates[lane, cell] = 0, mean[cell]
        expand(rows, offsets, work.drawn, work.costs)
        normalise_into(work.costs, offsets, work.candidates)
        fill_costs(work.candidates, offsets, delta, True, work.costs)
        fill_table(work.costs, offsets[:-1], work.table)
        totals = splat(0)
        for i in range(len(counts)):
            nearer = minimum(row_lanes(rows, i, work.table[0]), splat(distance[i]))
            store(work.distances[i], 0, nearer)
            totals = totals + nearer * counts[i]
        best = least(totals)[1]
        for i in range(len(counts)):
            distance[i] = work.distances[i, best]
        for cell in range(len(mean)):
            added[count, cell] = work.candidates[best, cell]
    return len(added)
