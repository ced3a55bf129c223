"""Relational analysis and relational topological clustering (Labiod, Grozavu and Bennani 2010).

Two profiles are as similar as the number of topics on which they agree. Each pair in a cluster
adds its similarity to the *criterion*, less α times the mean of the two's self-similarities, and
a point's *contribution* to a cluster is the sum over its pairs there. Relational analysis moves
points to where they contribute most. RTC does the same on a grid, counting neighbouring cells'
members too, by a closeness that cools. Contributions come from each cluster's summed rows, so a
sweep is linear in the points.

The paper moves all points at once, which makes them swing between cells. Here they move one at a
time, so that the criterion never falls at a given temperature.
"""

from typing import NamedTuple

import numpy as np

from cordstream.algorithms.ncsom import grid_offsets, side_of
from cordstream.algorithms.points import Points
from cordstream.compiled import Array, inline, kernel

STEPS = 20
FINAL_TEMPERATURE = 0.3
_WARM_TEMPERATURE, _WARM_STEPS = 0.5, 3
_MOST_SWEEPS = 30
_ALPHA_ROUNDS, _MOST_CLUSTERS = 3, 64
_PAIRED = 512  # points whose pairs α is derived from


class Relation:
    """The points, with α, in the form that contributions are computed from.

    With sparse rows q, a pair adds ⟨q₁, q₂⟩ + b₁ + b₂ to the criterion: the bias b of each point
    makes up for the all-lowest profile that its row leaves out, and holds its half of the α term.
    Clusters are therefore *sums* [cell + 2, cluster] of q, b and 1 over their users.
    """

    def __init__(self, points: Points, alpha: float) -> None:
        self.points = points
        geometry, (ends, cells, values) = points.geometry, points.rows
        weights = _cell_weights(points)
        whole = weights[geometry.lowest].sum()
        factors = weights * ((geometry.rank_of == 0) - alpha / 2)
        owners = np.repeat(np.arange(len(points)), np.diff(ends))
        biases = np.bincount(owners, factors[cells] * values, len(points)) + whole * (1 - alpha) / 2
        own = np.bincount(owners, weights[cells] * values**2, len(points)) + 2 * biases
        self._rows = _Rows(ends, cells, values, weights, biases, own, points.counts)
        self._dust = 1e-9 * whole * points.users

    def sums(self, labels: Array, closeness: Array) -> Array:
        """Each cluster's sums, with those of the others added by `closeness`."""
        sums = np.zeros((len(closeness), self.points.geometry.n_cells + 2))
        _sum(self._rows, labels, sums)
        return np.asarray(sums.T @ closeness)

    def best(self, sums: Array) -> Array:
        """The cluster to which each point would contribute most."""
        labels = np.empty(len(self.points), np.int64)
        _best(self._rows, np.ascontiguousarray(sums), np.empty(sums.shape[1]), labels)
        return labels

    def sweep(self, labels: Array, closeness: Array, order: Array) -> int:
        """Move each point in turn, in place; -1 is in no cluster yet. Returns how many moved."""
        sums, gains = self.sums(labels, closeness), np.empty(len(closeness))
        return _sweep(self._rows, order, closeness, self._dust, sums, gains, labels)

    def settle(self, labels: Array, closeness: Array, order: Array) -> None:
        for _ in range(_MOST_SWEEPS):
            if not self.sweep(labels, closeness, order):
                break


def derive_alpha(points: Points, cells: int | None = None) -> float:
    """α from the similarities of pairs of users, as shares of their self-similarity.

    For a map of `cells`, only the most similar one in `cells` of all pairs can share a cell, so α
    lies midway between their similarity and the next lower one. With no map it starts at the mean,
    and moves to midway between the means within and across the clusters that it gives.
    """
    chosen, masses = np.arange(len(points)), points.counts
    if len(points) > _PAIRED:  # the same draw each time, so that a resumed map keeps its α
        marks = np.random.default_rng(0).random(_PAIRED) * points.users
        chosen, masses = np.searchsorted(np.cumsum(points.counts)[:-1], marks), np.ones(_PAIRED)
    shares, weights = points.shares(chosen), _cell_weights(points)
    selves = np.add.outer(shares @ weights, shares @ weights) / 2
    similar = (shares * weights) @ shares.T / np.maximum(selves, 1e-9)
    pairs = np.outer(masses, masses)
    if cells is not None:
        reached = np.quantile(similar, 1 - 1 / cells, weights=pairs, method="inverted_cdf")
        return float(reached + similar[similar < reached - 1e-6].max(initial=0)) / 2
    drawn = Points.from_histograms(points.geometry, shares * masses[:, None], masses)
    alpha = np.average(similar, weights=pairs)
    for _ in range(_ALPHA_ROUNDS):
        labels = analyse(drawn, alpha, _MOST_CLUSTERS, np.arange(len(drawn)))
        if not labels.any():
            break
        within = pairs * (labels[:, None] == labels)
        alpha = sum(np.average(similar, weights=part) for part in (within, pairs - within)) / 2
    return float(alpha)


def analyse(points: Points, alpha: float, most: int, order: Array) -> Array:
    """Relational analysis: each point's cluster, of at most `most`, numbered without gaps.

    An empty cluster's contribution is 0, so one opens just when all the others' are negative.
    """
    labels = np.full(len(points), -1)
    Relation(points, alpha).settle(labels, np.eye(most), order)
    return np.unique(labels, return_inverse=True)[1]


def closeness_of(side: int, temperature: float) -> Array:
    """[cell, cell]: exp(−(shortest path on the grid / temperature)²)."""
    return np.asarray(np.exp(-((grid_offsets(side).sum(axis=2) / temperature) ** 2)))


def arrange(
    points: Points,
    side: int,
    alpha: float,
    rng: np.random.Generator,
    hottest: float | None = None,
    batch: bool = False,
) -> Array:
    """RTC: each point's cell. `batch` moves all the points at once, as printed."""
    relation, order = Relation(points, alpha), rng.permutation(len(points))
    labels = rng.permutation(side * side)[analyse(points, alpha, side * side, order)]
    for temperature in np.geomspace(hottest or side / 2, FINAL_TEMPERATURE, STEPS):
        closeness = closeness_of(side, temperature)
        if batch:
            labels = relation.best(relation.sums(labels, closeness))
        else:
            relation.sweep(labels, closeness, order)
    if not batch:
        relation.settle(labels, closeness_of(side, FINAL_TEMPERATURE), order)
    return labels


def neurons_of(points: Points, labels: Array, side: int) -> Array:
    """[cell of the map, cell]: each one's centroid. An empty one blends those around it."""
    histograms = points.histograms(labels, side * side)
    around = points.centroids(np.exp(-2.0 * grid_offsets(side).sum(axis=2)) @ histograms)
    return points.geometry.normalise(histograms, around)


def train(points: Points, side: int, rng: np.random.Generator) -> Array:
    """[neuron, cell]: a new map."""
    return neurons_of(points, arrange(points, side, derive_alpha(points, side * side), rng), side)


def resume(points: Points, neurons: Array) -> Array:
    """Follow the data from a checkpoint, coolly enough that the picture stays put."""
    side, relation = side_of(neurons), Relation(points, derive_alpha(points, len(neurons)))
    labels = points.labels(neurons).astype(np.int64)
    for temperature in np.geomspace(_WARM_TEMPERATURE, FINAL_TEMPERATURE, _WARM_STEPS):
        relation.sweep(labels, closeness_of(side, temperature), np.arange(len(points)))
    return neurons_of(points, labels, side)


def propose(points: Points, neurons: Array) -> Array:
    """Starting centroids, most users first: the relational analysis of the map's cells."""
    nearest = points.labels(neurons)
    users = points.masses(nearest, len(neurons))
    histograms = points.histograms(nearest, len(neurons))[users > 0]
    cells = Points.from_histograms(points.geometry, histograms, users[users > 0])
    labels = analyse(cells, derive_alpha(points), len(cells), np.argsort(-cells.counts))
    k = labels.max() + 1
    return points.centroids(cells.histograms(labels, k)[np.argsort(-cells.masses(labels, k))])


def _cell_weights(points: Points) -> Array:
    geometry = points.geometry
    return np.repeat(geometry.weights, geometry.sizes)


class _Rows(NamedTuple):
    ends: Array
    cells: Array
    values: Array
    weights: Array  # [cell]: its topic's
    biases: Array
    own: Array  # what a pair of the point's own users adds to the criterion
    counts: Array


@inline
def _contribute(rows: _Rows, i: int, sums: Array, gains: Array) -> None:
    bias, biases, users = rows.biases[i], sums[len(sums) - 2], sums[len(sums) - 1]
    for c in range(len(gains)):
        gains[c] = biases[c] + bias * users[c]
    for j in range(rows.ends[i], rows.ends[i + 1]):
        value, summed = rows.values[j] * rows.weights[rows.cells[j]], sums[rows.cells[j]]
        for c in range(len(gains)):
            gains[c] += value * summed[c]


@inline
def _join(rows: _Rows, i: int, users: float, closeness: Array, sums: Array) -> None:
    for j in range(rows.ends[i], rows.ends[i + 1]):
        value, summed = users * rows.values[j], sums[rows.cells[j]]
        for c in range(len(closeness)):
            summed[c] += value * closeness[c]
    for c in range(len(closeness)):
        sums[len(sums) - 2, c] += users * rows.biases[i] * closeness[c]
        sums[len(sums) - 1, c] += users * closeness[c]


@kernel
def _sum(rows: _Rows, labels: Array, sums: Array) -> None:
    for i in range(len(labels)):
        if labels[i] >= 0:
            summed = sums[labels[i]]
            for j in range(rows.ends[i], rows.ends[i + 1]):
                summed[rows.cells[j]] += rows.counts[i] * rows.values[j]
            summed[len(summed) - 2] += rows.counts[i] * rows.biases[i]
            summed[len(summed) - 1] += rows.counts[i]


@kernel
def _best(rows: _Rows, sums: Array, gains: Array, labels: Array) -> None:
    for i in range(len(labels)):
        _contribute(rows, i, sums, gains)
        best = 0
        for c in range(len(gains)):
            best = c if gains[c] > gains[best] else best
        labels[i] = best


@kernel
def _sweep(
    rows: _Rows,
    order: Array,
    closeness: Array,
    dust: float,
    sums: Array,
    gains: Array,
    labels: Array,
) -> int:
    moved = 0
    for i in order:
        _contribute(rows, i, sums, gains)
        current, users = labels[i], rows.counts[i]
        if current >= 0:  # a point's own users go where it goes, so they are no reason to stay
            for c in range(len(gains)):
                gains[c] -= users * rows.own[i] * closeness[current, c]
        best = max(current, 0)
        bar = gains[best] + dust
        for c in range(len(gains)):
            if gains[c] > bar:
                best, bar = c, gains[c] + dust
        if best != current:
            if current >= 0:
                _join(rows, i, -users, closeness[current], sums)
            _join(rows, i, users, closeness[best], sums)
            labels[i] = best
            moved += 1
    return moved
