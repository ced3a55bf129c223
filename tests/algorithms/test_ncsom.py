import numpy as np
from hypothesis import given

from cordstream.algorithms import ncsom
from cordstream.algorithms.points import Points
from tests.estimators.strategies import mixed_tables
from tests.support.data import planted, points_of


@given(mixed_tables())
def test_a_step_smooths_the_winners_histograms_with_a_gaussian(table):
    geometry, levels, weights = table
    points = Points.from_profiles(geometry, levels, weights)
    neurons = geometry.normalise(np.random.default_rng(0).random((9, geometry.n_cells)))
    hot = levels[:, geometry.topic_of] == geometry.rank_of
    places = np.array(list(np.ndindex(3, 3)))
    bell = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / (2 * 1.5**2))
    sums = bell[:, points.nearest(neurons).which[:, 0]] * weights @ hot
    expected = np.hstack([part / part.sum(axis=1)[:, None] for part in geometry.split(sums)])
    np.testing.assert_allclose(ncsom.step(points, neurons, 1.5), expected, atol=1e-9)


def test_the_similarity_map_is_the_mean_distance_to_the_cells_beside():
    points = points_of(np.array([[0], [1], [2], [4]], np.uint8))
    heights = ncsom.similarity_map(points.geometry, points.shares(np.arange(4)))
    np.testing.assert_allclose(heights, [1.5, 2, 2, 2.5])


def test_basins_are_the_peopled_hollows_most_users_first():
    heights = np.array([[0, 1, 9, 2], [1, 2, 9, 3], [9, 9, 9, 9], [1, 9, 9, 9]], float).ravel()
    users = np.zeros(16)
    users[[5, 7]] = 10, 30
    assert ncsom.basins(heights, users).tolist() == [3, 0]


def test_the_map_proposes_every_planted_group_and_resumes_in_place():
    levels, groups = planted(3000, 30, 5)
    points = points_of(levels)
    neurons = ncsom.train(points, 10, np.random.default_rng(0))
    truth = points.centroids(points.histograms(groups, 5))
    nearest = points.geometry.between(ncsom.propose(points, neurons), truth).argmin(axis=1)
    assert set(nearest) == set(range(5))
    before, after = (
        points.nearest(n).which[:, 0] for n in (neurons, ncsom.resume(points, neurons))
    )
    assert np.mean(ncsom.grid_offsets(10).max(axis=2)[before, after] <= 1) > 0.95
