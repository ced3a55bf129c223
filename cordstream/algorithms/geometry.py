"""Distances between levels, profiles and fuzzy centroids (Hoebel and Kreuzer 2010, §4.1).

A *cell* is one level of one topic. Histograms and centroids are rows over all the cells, topic
after topic, and a centroid's weights sum to 1 within each topic.
"""

from typing import Literal

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.schema.errors import InputError
from cordstream.schema.topics import UNKNOWN, Schema, Topic

Distance = Literal["energy", "expected"]
Weighting = Literal["equal", "balanced"]

_SPREAD_FLOOR = 0.05  # of the mean spread, so that a topic with a few readers cannot outweigh all


def frequency_centres(frequencies: Array) -> Array:
    """The middle of each level's share of the unit interval (Hu et al. 2017).

    >>> frequency_centres(np.array([0.5, 0.3, 0.2]))
    array([0.25, 0.65, 0.9 ])
    """
    return np.asarray(np.cumsum(frequencies, axis=-1) - frequencies / 2)


class Geometry:
    """The cells of a schema, and δ, the distance between two levels of a topic.

    `audience` is everyone's histogram. Topics with `positions = "frequency"` take their spacing
    from it, and have equal steps without it. So does `balanced` weighting, under which every topic
    has about the same share of the audience's spread, however few read it.
    """

    def __init__(
        self, schema: Schema, audience: Array | None = None, weighting: Weighting = "equal"
    ) -> None:
        self.schema, self.weighting = schema, weighting
        self.sizes = np.array(schema.sizes)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        self.n_cells = int(self.offsets[-1])
        self.lowest = self.offsets[:-1]
        self.topic_of = np.repeat(np.arange(len(schema)), self.sizes)
        self.rank_of = np.arange(self.n_cells) - self.lowest[self.topic_of]
        self.audience = self.normalise(np.zeros(self.n_cells) if audience is None else audience)
        self.delta = np.zeros((self.n_cells, self.sizes.max()))  # [cell, other level]
        for topic, start, shares in zip(
            schema.topics, self.lowest, self.split(self.audience), strict=True
        ):
            self.delta[start : start + len(shares), : len(shares)] = _delta(topic, shares)
        self.weights = np.array([topic.weight for topic in schema.topics], float)
        if weighting == "balanced":
            self.weights *= self._balance()
        self.delta *= self.weights[self.topic_of, None]

    def _balance(self) -> Array:
        """A factor per topic, against its spread. Together they leave the total spread as it is."""
        spreads = self.per_topic(self.audience * self.costs(self.audience[None])[0])
        if spreads.sum() <= 0:
            return np.ones(len(spreads))
        factors = 1 / (spreads + _SPREAD_FLOOR * spreads.mean())
        return np.asarray(factors * spreads.sum() / (factors @ spreads))

    def split(self, rows: Array) -> list[Array]:
        """One array per topic."""
        return np.split(rows, self.offsets[1:-1], axis=-1)

    def per_topic(self, rows: Array) -> Array:
        """Each topic's sum."""
        return np.add.reduceat(rows, self.lowest, axis=-1)

    def normalise(self, histograms: Array, fallback: Array | None = None) -> Array:
        """Centroids from histograms. A topic that nobody answered takes `fallback`'s weights."""
        weights = np.empty(histograms.shape)
        weights[...] = 1 / self.sizes[self.topic_of] if fallback is None else fallback
        sums = np.require(histograms, np.float64, ["C", "W"]).reshape(-1, self.n_cells)
        normalise_into(sums, self.offsets, weights.reshape(sums.shape))
        return weights

    def costs(self, centroids: Array, distance: Distance = "energy") -> Array:
        """[centroid, cell]: what having that level adds to a profile's distance.

        The expected distance is Σ w δ. The energy distance is that less the centroid's own
        spread, ½ Σ Σ w w δ, which makes a cluster's histogram its best centroid.
        """
        costs = np.empty((len(centroids), self.n_cells))
        weights = np.require(centroids, np.float64, ["C", "W"])
        fill_costs(weights, self.offsets, self.delta, distance == "energy", costs)
        return costs

    def spread(self, histograms: Array) -> Array:
        """Per histogram, the summed energy distance of its users from their own centroid."""
        return np.asarray((histograms * self.costs(self.normalise(histograms))).sum(axis=1))

    def between(self, centroids: Array, others: Array) -> Array:
        """[centroid, other]: the energy distance between centroids, 0 only for equal ones."""
        return np.asarray(
            np.maximum(centroids @ self.costs(others).T - self.spread(centroids)[:, None], 0)
        )

    def reference_ranks(self, centroids: Array) -> Array:
        """The profile that stands for each centroid: rounded mean ranks, or modes if unordered."""
        ranks = np.rint(self.per_topic(centroids * self.rank_of)).astype(np.uint8)
        for t, weights in enumerate(self.split(centroids)):
            if not self.schema.topics[t].ordered:
                ranks[:, t] = weights.argmax(axis=1)
        return np.asarray(ranks)

    def one_hot(self, levels: Array) -> Array:
        """bool [profile, cell]."""
        return np.asarray(levels[:, self.topic_of] == self.rank_of)

    def checked(self, levels: Array) -> Array:
        """`levels` as kernels need them. Raises unless each is a rank of its topic or UNKNOWN."""
        if levels.dtype != np.uint8 or levels.shape[1:] != self.sizes.shape:
            raise InputError(f"levels must be uint8 with one column for each of {len(self.sizes)}")
        levels = np.require(levels, requirements=["C", "W"])
        # Adding 1 wraps UNKNOWN to 0, so that one comparison passes nearly every batch.
        if levels.max(initial=0) >= self.sizes.min():
            highest = (levels + np.uint8(1)).max(axis=0)
            for t in np.flatnonzero(highest > self.sizes):
                raise InputError(
                    f"topic {self.schema.names[t]!r} has ranks 0 to {self.sizes[t] - 1}, "
                    f"not {highest[t] - 1}"
                )
        return levels

    def histograms(
        self, levels: Array, groups: Array, n_groups: int, weights: Array | None = None
    ) -> Array:
        """[group, cell]: the histogram of each group of profiles. Group -1 is left out."""
        if len(groups) != len(levels) or groups.max(initial=-1) >= n_groups:
            raise InputError(f"each profile needs one group below {n_groups}")
        sums = np.zeros((n_groups, self.n_cells))
        weights = row_weights(weights, len(levels))
        _count(self.checked(levels), groups.astype(np.int64), weights, self.offsets, sums)
        return sums


def row_weights(weights: Array | None, rows: int) -> Array:
    """One float64 per row, as kernels need them: 1 unless given."""
    if weights is None:
        return np.ones(rows)
    if weights.shape != (rows,):
        raise InputError(f"{rows} profiles need as many weights, not {weights.shape}")
    return np.require(weights, np.float64, ["C", "W"])


def _delta(topic: Topic, shares: Array) -> Array:
    size = len(topic.levels)
    if not topic.ordered:
        return np.asarray(1 - np.eye(size))
    positions = np.arange(size, dtype=float)
    if topic.positions == "frequency":
        # Stretched to the length of equal steps, so that spacing does not reweigh the topic.
        centres = frequency_centres(shares)
        positions = centres * (size - 1) / (centres[-1] - centres[0])
    elif topic.positions != "equal":
        positions = np.array(topic.positions)
    return np.asarray(np.abs(positions[:, None] - positions))


@kernel
def normalise_into(histograms: Array, offsets: Array, centroids: Array) -> float:
    """Overwrite each answered topic of `centroids`. Returns the largest change of a weight."""
    moved = 0.0
    for c in range(len(histograms)):
        sums, weights, largest = histograms[c], centroids[c], 0.0
        for value in sums:
            largest = max(largest, value)
        for t in range(len(offsets) - 1):
            cells, known = range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])), 0.0
            for cell in cells:
                known += max(sums[cell], 0)
            if known > 1e-6 * largest:  # sums of signed terms leave dust where the true sum is 0
                for cell in cells:
                    weight = max(sums[cell], 0) / known
                    moved, weights[cell] = max(moved, abs(weight - weights[cell])), weight
    return moved


@kernel
def fill_costs(centroids: Array, offsets: Array, delta: Array, energy: bool, costs: Array) -> None:
    for c in range(len(centroids)):
        weights = centroids[c]
        for t in range(len(offsets) - 1):
            start, end, spread = np.uint64(offsets[t]), np.uint64(offsets[t + 1]), 0.0
            for cell in range(start, end):
                expected = 0.0
                for other in range(start, end):
                    expected += weights[other] * delta[cell, np.uint64(other - start)]
                costs[c, cell] = expected
                spread += weights[cell] * expected
            for cell in range(start, end):
                costs[c, cell] -= energy * spread / 2


@inline
def count_profile(ranks: Array, weight: float, offsets: Array, histogram: Array) -> None:
    for t in range(len(ranks)):
        if ranks[t] != UNKNOWN:
            histogram[np.uint64(offsets[t] + ranks[t])] += weight


@kernel
def _count(levels: Array, groups: Array, weights: Array, offsets: Array, sums: Array) -> None:
    for i in range(len(levels)):
        if groups[i] >= 0:
            count_profile(levels[i], weights[i], offsets, sums[groups[i]])
