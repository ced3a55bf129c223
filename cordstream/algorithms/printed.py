"""FuzzyCentroids and NCSOM as Hoebel and Kreuzer (2010) print them, for comparison.

Both collapse on sparse data. The daemon runs neither.
"""

from typing import NamedTuple

import numpy as np

from cordstream.algorithms import ncsom
from cordstream.algorithms.fuzzy_centroids import Fit
from cordstream.algorithms.geometry import Distance
from cordstream.algorithms.points import Points
from cordstream.compiled import Array


class FuzzyRule(NamedTuple):
    """FuzzyCentroids with any distance, and memberships in any number of centroids."""

    fuzzifier: float
    distance: Distance = "expected"
    neighbours: int | None = None  # all of them

    def memberships(self, points: Points, centroids: Array) -> Array:
        """[point, centroid]: u ∝ d^(−1/(m−1)). Exact matches share the whole."""
        distances = np.maximum(points.distances(centroids, self.distance), 1e-12, dtype=float)
        odds = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (self.fuzzifier - 1))
        if self.neighbours is not None:
            beyond = np.argsort(distances, axis=1, kind="stable")[:, self.neighbours :]
            np.put_along_axis(odds, beyond, 0, axis=1)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def refine(
        self, points: Points, centroids: Array, max_iterations: int, tolerance: float
    ) -> Fit:
        every = np.tile(np.arange(len(centroids), dtype=np.int32), (len(points), 1))
        iterations, moved = 0, np.inf
        while iterations < max_iterations and moved > tolerance:
            shares = self.memberships(points, centroids) ** self.fuzzifier
            histograms = points.histograms(every, len(centroids), shares)
            before, centroids = centroids, points.geometry.normalise(histograms, centroids)
            iterations, moved = iterations + 1, np.abs(centroids - before).max()
        labels = points.nearest(centroids, self.distance).which[:, 0]
        return Fit(centroids, points.cost(labels), iterations)


def rounded_map(points: Points, side: int, rng: np.random.Generator) -> Array:
    """[neuron, cell]: neurons are whole profiles, and the radius falls by 1 from the diagonal."""
    geometry = points.geometry
    ranks = rng.integers(0, geometry.sizes, (side**2, len(geometry.sizes)))
    for radius in range(round(side * 2**0.5), 0, -1):
        ranks = geometry.reference_ranks(ncsom.step(points, geometry.one_hot(ranks), radius))
    return geometry.one_hot(ranks).astype(float)
