"""The two nearest centroids of profiles and of summary entries.

Either distance is one table of costs, so a profile's distances to 16 centroids are one vector
addition per topic.
"""

from typing import Any, NamedTuple

import numpy as np

from cordstream.algorithms.geometry import Distance, Geometry
from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import LANES, add, least, load, multiply, splat, store, without


class Nearest(NamedTuple):
    """Nearest first, ties to the lower index. A missing neighbour is -1, infinitely far."""

    which: Array  # int32 [row, 2]
    distance: Array  # float32 [row, 2]

    @classmethod
    def empty(cls, rows: int) -> "Nearest":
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


def _blocks(columns: Array) -> Array:
    """[row, centroid] as flat [block, row, lane]. Row 0 keeps spare lanes out of reach."""
    rows, k = columns.shape
    table = np.zeros((rows, -(-k // LANES) * LANES), np.float32)
    table[0] = np.inf
    table[:, :k] = columns
    spare = np.empty(table.size + LANES, np.float32)
    flat = spare[-spare.ctypes.data % 64 // 4 :][: table.size]  # a row to each cache line
    flat.reshape(-1, rows, LANES)[:] = table.reshape(rows, -1, LANES).transpose(1, 0, 2)
    return flat


class ProfileScorer:
    """Finds profiles' two nearest centroids. A profile that is all unknown has none."""

    def __init__(self, geometry: Geometry, centroids: Array, distance: Distance = "energy") -> None:
        self._geometry = geometry
        # Each topic's costs follow a row of zeros, where UNKNOWN + 1 wraps to.
        costs = np.insert(geometry.costs(centroids, distance), geometry.lowest, 0, axis=1)
        self._table = _blocks(np.vstack([np.zeros(len(centroids)), costs.T]))
        self._starts = LANES * (1 + geometry.lowest + np.arange(len(geometry.lowest)))
        self._block_size = LANES * (1 + costs.shape[1])

    def __call__(self, levels: Array) -> Nearest:
        found = Nearest.empty(len(levels))
        levels = self._geometry.checked(levels)
        _nearest_to_profiles(levels, self._starts, self._table, self._block_size, *found)
        return found


class RowScorer:
    """Distances of sparse rows: the mean, over an entry's users, of their own distances."""

    def __init__(self, geometry: Geometry, centroids: Array, distance: Distance = "energy") -> None:
        costs = geometry.costs(centroids, distance)
        self._table = _blocks(np.vstack([costs[:, geometry.lowest].sum(axis=1), costs.T]))
        self._block_size = LANES * (1 + geometry.n_cells)
        self._k = len(centroids)

    def nearest(self, rows: SparseRows) -> Nearest:
        found = Nearest.empty(len(rows.ends) - 1)
        _nearest_to_rows(*rows, self._table, self._block_size, *found)
        return found

    def distances(self, rows: SparseRows) -> Array:
        """float32 [row, centroid]."""
        distances = np.empty((len(rows.ends) - 1, -(-self._k // LANES) * LANES), np.float32)
        _all_distances(*rows, self._table, self._block_size, distances.reshape(-1))
        return distances[:, : self._k]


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
    levels: Array, starts: Array, table: Array, block_size: int, index: Array, distance: Array
) -> None:
    blocks = len(table) // block_size
    for i in range(len(levels)):
        best, known = _NONE_YET, 0
        for block in range(blocks):
            origin = block * block_size
            # Two sums, so that an addition need not wait for the one before it.
            even, odd = load(table, origin), splat(0)
            for t in range(len(starts)):
                row = np.uint8(levels[i, t] + 1)
                known |= row  # type: ignore[assignment]
                even, odd = odd, add(even, load(table, origin + starts[t] + LANES * np.int64(row)))
            best = _keep_two(best, add(even, odd), block * LANES)
        _write(best if known else _NONE_YET, i, index, distance)


@inline
def _row_lanes(cells: Array, values: Array, start: int, end: int, table: Array, at: int) -> Array:
    lanes = load(table, at)
    for j in range(np.uint64(start), np.uint64(end)):  # unsigned: no test for a negative index
        costs = load(table, at + LANES * (1 + np.int64(cells[j])))
        lanes = add(lanes, multiply(costs, splat(values[j])))
    return lanes


@kernel
def _nearest_to_rows(
    ends: Array,
    cells: Array,
    values: Array,
    table: Array,
    block_size: int,
    index: Array,
    distance: Array,
) -> None:
    blocks = len(table) // block_size
    for i in range(len(index)):
        best = _NONE_YET
        for block in range(blocks):
            lanes = _row_lanes(cells, values, ends[i], ends[i + 1], table, block * block_size)
            best = _keep_two(best, lanes, block * LANES)
        _write(best, i, index, distance)


@kernel
def _all_distances(
    ends: Array, cells: Array, values: Array, table: Array, block_size: int, distances: Array
) -> None:
    blocks = len(table) // block_size
    for i in range(len(ends) - 1):
        for block in range(blocks):
            lanes = _row_lanes(cells, values, ends[i], ends[i + 1], table, block * block_size)
            store(distances, (i * blocks + block) * LANES, lanes)


@kernel
def _first_weight(distance: Array, weight: Array) -> None:
    for i in range(len(weight)):
        near, far = distance[i, 0], distance[i, 1]
        if far == np.inf:
            weight[i] = near < np.inf
        else:
            weight[i] = far / (near + far) if far > 0 else 0.5
