import numpy as np

from cordstream.algorithms.fuzzy_centroids import cold_fit
from cordstream.algorithms.separation import clearest
from tests.estimators.uci import uci
from tests.support.data import points_of


def cheapest_and_clearest(users_per_row):
    levels = np.minimum(uci("Zoo").levels, 4)  # on five levels, six and eight legs are one
    points, rng = points_of(levels, np.full(101, users_per_row)), np.random.default_rng(0)
    cheapest = cold_fit(points, 7, rng)
    return points, cheapest, clearest(points, cheapest, rng)


def test_a_small_table_pays_under_a_standard_error_for_separation():
    points, cheapest, chosen = cheapest_and_clearest(1)
    before, after = (points.nearest(fit.centroids) for fit in (cheapest, chosen))
    assert cheapest.cost < chosen.cost <= cheapest.cost + before.distance[:, 0].std() / 101**0.5
    assert after.first_weight().mean() > before.first_weight().mean()


def test_a_large_table_keeps_the_cheapest_fit():
    _, cheapest, chosen = cheapest_and_clearest(1000)
    assert chosen is cheapest
