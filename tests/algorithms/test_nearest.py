import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.algorithms.points import Points
from cordstream.schema.errors import InputError
from cordstream.schema.topics import UNKNOWN
from tests.support import data
from tests.support.strategies import distances, mixed_data, one_hot, random_centroids

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
ks = st.sampled_from([2, 3, 16, 17, 40, 110])


@given(mixed_data(), ks, st.sampled_from(["energy", "expected"]))
def test_profiles_two_nearest_and_their_weights(drawn, k, distance):
    geometry, levels, rng = drawn
    centroids = random_centroids(geometry, k, rng)
    found = ProfileScorer(geometry, centroids, distance)(levels)
    known = (levels != UNKNOWN).any(axis=1)
    expected = distances(geometry, levels, centroids, distance == "energy")[known]
    two = np.sort(expected, axis=1)[:, :2]
    np.testing.assert_allclose(found.distance[known], two, **CLOSE)
    np.testing.assert_allclose(np.take_along_axis(expected, found.which[known], 1), two, **CLOSE)
    np.testing.assert_allclose(found.first_weight()[known], two[:, 1] / two.sum(axis=1), atol=2e-3)
    assert (found.which[~known] == -1).all()


@given(mixed_data(), ks)
def test_an_entrys_distance_is_the_mean_of_its_users(drawn, k):
    geometry, levels, rng = drawn
    _, groups = np.unique(rng.integers(0, 5, len(levels)), return_inverse=True)
    members, centroids = np.eye(groups.max() + 1)[groups].T, random_centroids(geometry, k, rng)
    histograms = geometry.histograms(levels, groups, len(members))
    np.testing.assert_array_equal(histograms, members @ one_hot(geometry, levels))

    points = Points.from_histograms(geometry, histograms, members.sum(axis=1))
    expected = members @ distances(geometry, levels, centroids) / points.counts[:, None]
    np.testing.assert_allclose(points.distances(centroids), expected, **CLOSE)
    np.testing.assert_allclose(
        points.nearest(centroids).distance, np.sort(expected)[:, :2], **CLOSE
    )
    shares = Points.from_profiles(geometry, levels).shares(np.arange(len(levels)))
    np.testing.assert_array_equal(shares, one_hot(geometry, levels))


def test_ties_go_to_the_lower_index_and_an_exact_match_weighs_one():
    geometry = Geometry(data.schema_of(1))
    centroids = np.eye(5)[[4] * 15 + [0, 2, 0, 2]]
    found = ProfileScorer(geometry, centroids)(np.array([[1], [2], [4]], np.uint8))
    assert found.which.tolist() == [[15, 16], [16, 18], [0, 1]]
    assert found.first_weight().tolist() == [0.5, 0.5, 0.5]
    for k, which in ((2, [1, 0]), (1, [0, -1])):
        found = ProfileScorer(geometry, centroids[16 - k : 16])(np.array([[0]], np.uint8))
        assert (found.which.tolist(), found.first_weight().tolist()) == ([which], [1])


def test_cost_is_the_ranked_probability_score():
    levels, labels = data.planted(500, 7, 3)
    assert data.points_of(levels).cost(labels) == pytest.approx(data.cost(levels, labels))


@pytest.mark.parametrize(
    "levels", [np.array([[5]], np.uint8), np.zeros((1, 2), np.uint8), np.zeros((1, 1))]
)
def test_no_kernel_is_reached_by_a_rank_out_of_range(levels):
    with pytest.raises(InputError):
        ProfileScorer(Geometry(data.schema_of(1)), np.eye(5))(levels)


def test_thinned_points_stand_for_the_same_audience():
    rng, levels = np.random.default_rng(0), data.planted(20_000, 6, 5)[0]
    points = data.points_of(levels, 1 + rng.pareto(1.2, len(levels)))
    few = points.thinned(2000, rng)
    assert 1500 < len(few) <= 2000
    assert few.users == pytest.approx(points.users, rel=0.05)
    np.testing.assert_allclose(few.mean, points.mean, atol=0.03)
