"""Weighted points to cluster: the entries of a summary, or single profiles."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cordstream.algorithms.geometry import Distance, Geometry, row_weights
from cordstream.algorithms.nearest import Nearest, RowScorer, SparseRows
from cordstream.compiled import Array, kernel
from cordstream.schema.topics import UNKNOWN


@dataclass(frozen=True)
class Points:
    """Point `i` stands for `counts[i]` users, and holds their mean histogram."""

    geometry: Geometry
    rows: SparseRows
    counts: Array  # float64

    @classmethod
    def from_histograms(cls, geometry: Geometry, histograms: Array, counts: Array) -> Self:
        """`counts` must be positive."""
        histograms = np.require(histograms, np.float64, ["C", "W"])
        counts, rows = row_weights(counts, len(histograms)), _room(len(counts), histograms.size + 1)
        _compress_histograms(histograms, counts, geometry.rank_of, rows)
        return cls(geometry, _trimmed(rows), counts)

    @classmethod
    def from_profiles(cls, geometry: Geometry, levels: Array, weights: Array | None = None) -> Self:
        levels = geometry.checked(levels)
        rows = _room(len(levels), 2 * int(np.count_nonzero(levels)))
        _compress_profiles(levels, geometry.offsets, *rows)
        return cls(geometry, _trimmed(rows), row_weights(weights, len(levels)))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def users(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def histogram(self) -> Array:
        """Everyone's."""
        return np.asarray(self.histograms(np.zeros(len(self), np.int32), 1)[0])

    @cached_property
    def mean(self) -> Array:
        """The centroid of everyone."""
        return self.geometry.normalise(self.histogram)

    @cached_property
    def spreads(self) -> Array:
        """Each point's distance from its own centroid: the least that any centroid can reach."""
        spreads = np.empty(len(self), np.float32)
        for start in range(0, len(self), 1024):
            chunk = np.arange(start, min(start + 1024, len(self)))
            spreads[chunk] = self.geometry.spread(self.shares(chunk))
        return spreads

    def under(self, geometry: Geometry) -> Points:
        """The same points, with the distances of another geometry of their schema."""
        return Points(geometry, self.rows, self.counts)

    def shares(self, chosen: Array) -> Array:
        """[chosen, cell]: the mean histograms of some points."""
        shares = np.zeros((len(chosen), self.geometry.n_cells))
        expand(self.rows, self.geometry.offsets, np.arange(len(self))[chosen], shares)
        return shares

    def thinned(self, size: int, rng: np.random.Generator) -> Points:
        """At most `size` points that stand for all. Heavy ones are likelier to stay."""
        if len(self) <= size:
            return self
        odds = np.sqrt(self.counts)
        odds = np.minimum(odds * (size / odds.sum()), 1)
        kept = np.diff(np.floor(np.cumsum(odds) + rng.random()), prepend=0) > 0
        sizes = np.diff(self.rows.ends)
        stored = np.repeat(kept, sizes)
        ends = np.concatenate([[0], np.cumsum(sizes[kept])])
        rows = SparseRows(ends, self.rows.cells[stored], self.rows.values[stored])
        return Points(self.geometry, rows, (self.counts / odds)[kept])

    def centroids(self, histograms: Array) -> Array:
        """Normalised histograms. Where a topic is wholly unknown, everyone's weights stand in."""
        return self.geometry.normalise(histograms, self.mean)

    def nearest(self, centroids: Array, distance: Distance = "energy") -> Nearest:
        return RowScorer(self.geometry, centroids, distance).nearest(self.rows)

    def distances(self, centroids: Array, distance: Distance = "energy") -> Array:
        """[point, centroid]."""
        return RowScorer(self.geometry, centroids, distance).distances(self.rows)

    def histograms(self, groups: Array, n_groups: int, shares: Array | None = None) -> Array:
        """[group, cell]. `groups` is [point] or [point, j], and `shares` weighs each of them."""
        groups = np.ascontiguousarray(groups, np.int32).reshape(len(self), -1)
        shares = np.ones(groups.shape) if shares is None else np.asarray(shares, float, order="C")
        if shares.size != groups.size or groups.max(initial=-1) >= n_groups:
            raise ValueError(f"each share needs one group below {n_groups}")
        sums, masses = np.empty((n_groups, self.geometry.n_cells)), np.empty(n_groups)
        shares = shares.reshape(groups.shape)
        accumulate(self.rows, self.counts, self.geometry.offsets, groups, shares, sums, masses)
        return sums

    def masses(self, groups: Array, n_groups: int) -> Array:
        """The users in each group."""
        return np.bincount(groups, self.counts, n_groups)

    def labels(self, centroids: Array) -> Array:
        """Each point's nearest centroid."""
        return self.nearest(centroids).which[:, 0]

    def users_near(self, centroids: Array) -> Array:
        """How many users each centroid is the nearest of."""
        return self.masses(self.labels(centroids), len(centroids))

    def average(self, values: Array) -> float:
        """Over users, of a value for each point."""
        return float(self.counts @ values / self.users)

    def cost_of(self, centroids: Array) -> float:
        return self.cost(self.labels(centroids))

    def cost(self, groups: Array) -> float:
        """The mean energy distance of users from their own group's histogram."""
        histograms = self.histograms(groups, int(groups.max()) + 1)
        return float(self.geometry.spread(histograms).sum() / self.users)


def _room(rows: int, size: int) -> SparseRows:
    return SparseRows(
        np.zeros(rows + 1, np.int64), np.empty(size, np.uint16), np.empty(size, np.float32)
    )


def _trimmed(rows: SparseRows) -> SparseRows:
    return SparseRows(rows.ends, rows.cells[: rows.ends[-1]], rows.values[: rows.ends[-1]])


@kernel
def _compress_histograms(
    histograms: Array, counts: Array, rank_of: Array, rows: SparseRows
) -> None:
    end = np.uint64(0)
    for i in range(len(histograms)):
        for cell in range(len(rank_of)):
            share = np.float32(histograms[i, cell] / counts[i]) - np.float32(rank_of[cell] == 0)
            rows.cells[end], rows.values[end] = cell, share
            end += np.uint64(share != 0)
        rows.ends[i + 1] = end


@kernel
def _compress_profiles(
    levels: Array, offsets: Array, ends: Array, cells: Array, values: Array
) -> None:
    end = 0
    for i in range(len(levels)):
        for t in range(levels.shape[1]):
            if levels[i, t] != 0:
                cells[end], values[end] = offsets[t], -1
                end += 1
                if levels[i, t] != UNKNOWN:
                    cells[end], values[end] = offsets[t] + levels[i, t], 1
                    end += 1
        ends[i + 1] = end


@kernel
def expand(rows: SparseRows, offsets: Array, chosen: Array, shares: Array) -> None:
    """Add the chosen rows' mean histograms to `shares`."""
    for i in range(len(chosen)):
        for j in range(rows.ends[chosen[i]], rows.ends[chosen[i] + 1]):
            shares[i, rows.cells[j]] += rows.values[j]
        for lowest in offsets[:-1]:
            shares[i, lowest] += 1


@kernel
def accumulate(
    rows: SparseRows,
    counts: Array,
    offsets: Array,
    groups: Array,
    shares: Array,
    sums: Array,
    masses: Array,
) -> None:
    """Fill `sums` with each group's histogram, and `masses` with its users."""
    sums[:], masses[:] = 0, 0
    for i in range(len(counts)):
        for g in range(groups.shape[1]):
            mass = counts[i] * shares[i, g]
            if groups[i, g] >= 0 and mass > 0:
                group = np.uint32(groups[i, g])
                masses[group] += mass
                for j in range(np.uint64(rows.ends[i]), np.uint64(rows.ends[i + 1])):
                    sums[group, rows.cells[j]] += mass * rows.values[j]
    for at in range(len(sums)):
        for lowest in offsets[:-1]:
            sums[at, lowest] = max(sums[at, lowest] + masses[at], 0)
