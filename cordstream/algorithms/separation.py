"""The one-standard-error rule for small tables: among fits that cost the same, the clearest.

The cost of a few hundred users is an estimate. The cheapest fit often halves a large, even group
to save a little, and lumps two small, distinct ones together to pay for it. Where the difference
is within the estimate's error, separation is the better judge.
"""

import numpy as np

from cordstream.algorithms.fuzzy_centroids import SHARP, STARTS, Fit, refine, settle
from cordstream.algorithms.points import Points
from cordstream.algorithms.seeding import grow

_ITERATIONS = 10  # enough to compare starts; only the chosen one is run to its end
_NEGLIGIBLE = 0.015  # an error under this share of the cost: a few thousand users or more


def clearest(points: Points, cheapest: Fit, rng: np.random.Generator, starts: int = STARTS) -> Fit:
    """The best separated fit within a standard error of the lowest cost. Often `cheapest`."""
    k, error = len(cheapest.centroids), _standard_error(points, cheapest)
    if k == 1 or error <= _NEGLIGIBLE * cheapest.cost:
        return cheapest
    seeds = (grow(points, cheapest.centroids[:0], k, rng) for _ in range(starts))
    fits = [cheapest, *(refine(points, seed, SHARP, _ITERATIONS) for seed in seeds)]
    bar = min(fit.cost for fit in fits) + error
    best = max((fit for fit in fits if fit.cost <= bar), key=lambda fit: _separation(points, fit))
    return cheapest if best is cheapest else settle(points, best.centroids)


def _standard_error(points: Points, fit: Fit) -> float:
    distances = points.nearest(fit.centroids).distance[:, 0]
    return float(np.sqrt(np.cov(distances, aweights=points.counts, ddof=0) / points.users))


def _separation(points: Points, fit: Fit) -> float:
    """The mean of 1 − d₁ / d₂: the silhouette, with centroids standing for their members."""
    near, far = points.nearest(fit.centroids).distance.T
    return points.average(1 - near / np.maximum(far, 1e-12))
