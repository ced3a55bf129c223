import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.points import Points
from cordstream.schema.topics import UNKNOWN
from tests.support.data import planted, points_of
from tests.support.strategies import distances, mixed_data, one_hot, random_centroids


@given(mixed_data(), st.sampled_from([2, 5, 20]), st.sampled_from([1.3, 1.8, 2.0]))
def test_a_step_follows_the_formula(drawn, k, m):
    geometry, levels, rng = drawn
    levels = np.vstack([levels[(levels != UNKNOWN).any(axis=1)], np.zeros_like(levels[:1])])
    weights, centroids = rng.uniform(0.5, 3, len(levels)), random_centroids(geometry, k, rng)
    d = distances(geometry, levels, centroids)
    u = np.where(d <= np.sort(d, axis=1)[:, [1]], d ** (-1 / (m - 1)), 0)
    sums = ((u / u.sum(axis=1, keepdims=True)) ** m * weights[:, None]).T @ one_hot(
        geometry, levels
    )
    mass = geometry.per_topic(sums)[:, geometry.topic_of]

    points = Points.from_profiles(geometry, levels, weights)
    after = fuzzy_centroids.refine(points, centroids, m, max_iterations=1).centroids
    np.testing.assert_allclose(after[mass > 1e-2], (sums / (mass + 1e-300))[mass > 1e-2], atol=1e-3)
    np.testing.assert_array_equal(after[mass == 0], centroids[mass == 0])


def test_a_warm_start_resumes_where_the_fit_ended():
    points = points_of(planted(2000, 10, 5)[0])
    cold = fuzzy_centroids.cold_fit(points, 5, np.random.default_rng(0))
    warm = fuzzy_centroids.refine(points, cold.centroids)
    assert (warm.iterations, warm.cost) == (1, pytest.approx(cold.cost))


def test_there_are_no_more_centroids_than_distinct_profiles():
    points = points_of(np.repeat(np.eye(3, dtype=np.uint8), 10, axis=0))
    assert len(fuzzy_centroids.cold_fit(points, 12, np.random.default_rng(0)).centroids) == 3


def test_a_large_noisy_group_does_not_swallow_a_small_one():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [3500, 1100, 350])
    modes = np.hstack([np.repeat(np.eye(3), 3, axis=1) * 3.3, np.zeros((3, 91))])
    points = points_of(
        np.rint(modes[labels] + rng.normal(0, 0.5, (len(labels), 100))).clip(0, 4).astype(np.uint8)
    )
    truth = points.centroids(points.histograms(labels, 3))

    def score(fit):
        return adjusted_rand_score(labels, points.nearest(fit.centroids).which[:, 0])

    assert (
        score(fuzzy_centroids.refine(points, truth))
        < 0.9
        < score(fuzzy_centroids.settle(points, truth))
    )


def test_centroids_move_even_where_a_huge_fuzzifier_makes_every_share_tiny():
    points = points_of(planted(500, 10, 2)[0])
    start = random_centroids(points.geometry, 2, np.random.default_rng(0))
    assert np.abs(fuzzy_centroids.refine(points, start, 50, 1).centroids - start).max() > 0.1
