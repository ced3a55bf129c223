import numpy as np
from hypothesis import given

from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.points import Points
from cordstream.algorithms.printed import FuzzyRule
from tests.estimators.strategies import mixed_tables
from tests.support.data import planted, points_of


@given(mixed_tables())
def test_an_iteration_follows_the_printed_formulas(table):
    geometry, levels, weights = table
    hot = levels[:, geometry.topic_of] == geometry.rank_of
    levels, weights, hot = (part[hot.any(axis=1)] for part in (levels, weights, hot))
    centroids = geometry.normalise(1 + np.random.default_rng(0).random((3, geometry.n_cells)))
    delta = geometry.delta[:, geometry.rank_of] * (geometry.topic_of[:, None] == geometry.topic_of)
    u = (hot @ delta @ centroids.T) ** (-1 / 0.8)
    u /= u.sum(axis=1, keepdims=True)
    fit = FuzzyRule(1.8).refine(Points.from_profiles(geometry, levels, weights), centroids, 1, 0)
    np.testing.assert_allclose(
        fit.centroids, geometry.normalise(u.T**1.8 * weights @ hot), atol=1e-4
    )


def test_with_the_energy_distance_and_two_neighbours_it_is_the_default_rule():
    points = points_of(planted(500, 8, 4, unknown=0.1)[0])
    start = points.centroids(points.shares(np.arange(5)) + 0.01)
    general = FuzzyRule(1.3, "energy", 2).refine(points, start, 3, 0)
    default = fuzzy_centroids.refine(points, start, 1.3, 3, 0)
    np.testing.assert_allclose(general.centroids, default.centroids, atol=1e-4)
