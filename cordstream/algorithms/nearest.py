"""The two nearest centroids of profiles and of summary entries.

Either distance is one table of costs, so a profile's distances to 16 centroids are one vector
addition per topic.
"""

from typing import Any, NamedTuple

import numpy as np

from cordstream.algorithms.geometry import Distance, Geometry
from cordstream.compiled import Array, aligned_zeros, inline, kernel
from cordstream.compiled.ops import LANES, least, load, minimum, splat, store, without


class Nearest(NamedTuple):
    """Nearest first, ties to the lower index. A missing neighbour is -1, infinitely far."""

    which: Array  # int32 [row, 2]
    distance: Array  # float32 [row, 2]

    @classmethod
    def empty(cls, rows: int) -> Nearest:
        return cls(np.empty((rows, 2), np.int32), np.empty((rows, 2), np.float32))

    def first_weight(self) -> Array:
        """The published weight of the nearest, d₂ / (d₁ + d₂) (Hu et al. 2017)."""
        weight = np.empty(len(self.which), np.float32)
        _first_weight(self.distance, weight)
        return weight


class SparseRows(NamedTuple):
    """Rows over cells in compressed sparse form, each less the all-lowest profile.

    Most users have the lowest level of most topics, which then costs nothing to store or add.
    """

    ends: Array  # int64 [row + 1]
    cells: Array  # uint16
    values: Array  # float32


def empty_table(k: int, rows: int) -> Array:
    """float32 [block, row, lane], for `k` centroids. Row 0 keeps spare lanes out of reach."""
    table = aligned_zeros((-(-k // LANES), rows, LANES), np.float32)
    table[:, 0] = np.inf
    return table


class ProfileScorer:
    """Finds profiles' two nearest centroids. A profile that is all unknown has none."""

    def __init__(self, geometry: Geometry, centroids: Array, distance: Distance = "energy") -> None:
        self._geometry = geometry
        # Each topic's costs follow a row of zeros, which UNKNOWN reads as rank -1.
        costs = np.insert(geometry.costs(centroids, distance), geometry.lowest, 0, axis=1)
        self._table = empty_table(len(costs), 1 + costs.shape[1])
        fill_table(costs, geometry.lowest[:0], self._table)
        self._starts = LANES * (2 + geometry.lowest + np.arange(len(geometry.lowest)))

    def __call__(self, levels: Array) -> Nearest:
        found = Nearest.empty(len(levels))
        levels = self._geometry.checked(levels)
        _nearest_to_profiles(levels, self._starts, self._table, *found)
        return found


class RowScorer:
    """Distances of sparse rows: the mean, over an entry's users, of their own distances."""

    def __init__(self, geometry: Geometry, centroids: Array, distance: Distance = "energy") -> None:
        self._table, self._k = empty_table(len(centroids), 1 + geometry.n_cells), len(centroids)
        fill_table(geometry.costs(centroids, distance), geometry.lowest, self._table)

    def nearest(self, rows: SparseRows) -> Nearest:
        found = Nearest.empty(len(rows.ends) - 1)
        nearest_to_rows(rows, self._table, found)
        return found

    def distances(self, rows: SparseRows) -> Array:
        """float32 [row, centroid]."""
        distances = np.empty((len(rows.ends) - 1, len(self._table) * LANES), np.float32)
        _all_distances(rows, self._table, distances)
        return distances[:, : self._k]


@kernel
def fill_table(costs: Array, base_cells: Array, table: Array) -> None:
    """Row 0 gets the costs of the base cells, summed, and each later row those of one cell."""
    for c in range(len(costs)):
        base, block, lane = 0.0, c // LANES, c % LANES
        for cell in base_cells:
            base += costs[c, cell]
        table[block, 0, lane] = base
        for cell in range(costs.shape[1]):
            table[block, 1 + cell, lane] = costs[c, cell]


_Two = tuple[Any, Any, Any, Any]  # the nearest's distance and index, then the runner-up's
_NONE_YET: _Two = (np.float32(np.inf), -1, np.float32(np.inf), -1)


@inline
def _keep_two(best: _Two, lanes: Array, first_index: int) -> _Two:
    near, near_index, far, _ = best
    distance, lane = least(lanes)
    if distance >= far:
        return best
    if distance >= near:
        return near, near_index, distance, first_index + lane
    runner_up, next_lane = least(without(lanes, lane))
    if runner_up < near:
        return distance, first_index + lane, runner_up, first_index + next_lane
    return distance, first_index + lane, near, near_index


@inline
def _write(best: _Two, row: int, index: Array, distance: Array) -> None:
    index[row, 0], index[row, 1] = best[1], best[3]
    distance[row, 0], distance[row, 1] = max(best[0], np.float32(0)), max(best[2], np.float32(0))


@kernel
def _nearest_to_profiles(
    levels: Array, starts: Array, table: Array, index: Array, distance: Array
) -> None:
    for i in range(len(levels)):
        best, ranks, unknown = _NONE_YET, levels[i], np.int8(-1)
        for block in range(len(table)):
            # Two sums, so that an addition need not wait for the one before it.
            costs = table[block]
            even, odd = load(costs, 0), splat(0)
            for t in range(len(starts)):
                rank = np.int8(ranks[t])
                unknown &= rank
                even, odd = odd, even + load(costs, starts[t] + LANES * np.int64(rank))
            best = _keep_two(best, even + odd, block * LANES)
        _write(_NONE_YET if unknown == -1 else best, i, index, distance)


@inline
def row_lanes(rows: SparseRows, i: int, costs: Array) -> Array:
    """A row's distances to the centroids of one block of a table."""
    lanes = load(costs, 0)
    # Unsigned, so that there is no test for a negative index.
    for j in range(np.uint64(rows.ends[i]), np.uint64(rows.ends[i + 1])):
        lanes = lanes + load(costs, LANES * (1 + np.int64(rows.cells[j]))) * rows.values[j]
    return lanes


@inline
def _three_blocks(rows: SparseRows, i: int, table: Array, block: int, best: _Two) -> _Two:
    """One walk along a row serves three sums, which the processor adds side by side."""
    first, second, third = table[block], table[block + 1], table[block + 2]
    a, b, c = load(first, 0), load(second, 0), load(third, 0)
    for j in range(np.uint64(rows.ends[i]), np.uint64(rows.ends[i + 1])):
        at, value = LANES * (1 + np.int64(rows.cells[j])), splat(rows.values[j])
        a, b, c = (
            a + load(first, at) * value,
            b + load(second, at) * value,
            c + load(third, at) * value,
        )
    if least(minimum(minimum(a, b), c))[0] >= best[2]:
        return best
    best = _keep_two(_keep_two(best, a, block * LANES), b, (block + 1) * LANES)
    return _keep_two(best, c, (block + 2) * LANES)


@kernel
def nearest_to_rows(rows: SparseRows, table: Array, found: Nearest) -> None:
    in_threes = len(table) // 3 * 3
    for i in range(len(found.which)):
        best = _NONE_YET
        for block in range(0, in_threes, 3):
            best = _three_blocks(rows, i, table, block, best)
        for block in range(in_threes, len(table)):
            best = _keep_two(best, row_lanes(rows, i, table[block]), block * LANES)
        _write(best, i, found.which, found.distance)


@kernel
def _all_distances(rows: SparseRows, table: Array, distances: Array) -> None:
    for i in range(len(distances)):
        for block in range(len(table)):
            store(distances[i], block * LANES, row_lanes(rows, i, table[block]))


@kernel
def _first_weight(distance: Array, weight: Array) -> None:
    for i in range(len(weight)):
        near, far = distance[i, 0], distance[i, 1]
        if far == np.inf:
            weight[i] = near < np.inf
        else:
            weight[i] = far / (near + far) if far > 0 else 0.5
