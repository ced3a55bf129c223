import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.metrics import adjusted_rand_score, silhouette_score

from cordstream import NCSOM, RTC, Cord, FuzzyCentroids
from cordstream.algorithms.geometry import Geometry
from cordstream.estimators import plots
from cordstream.estimators.evaluation import evaluate
from cordstream.estimators.indices import Tally
from cordstream.schema.errors import InputError
from cordstream.schema.topics import UNKNOWN
from tests.estimators.strategies import distances, mixed_tables
from tests.estimators.uci import purity
from tests.support.data import cost, planted, schema_of

X, GROUPS = planted(1200, 6, 4, noise=0.7)


@pytest.fixture(scope="module")
def model():
    return Cord(5, map_side=5, random_state=0).fit(X)


def test_the_indices_of_everyone_and_of_the_core_follow_their_definitions(model):
    found, core = model.evaluate(X, GROUPS), model.is_core(X)
    assert 0 < found.knocked_out == pytest.approx(1 - core.mean())
    for indices, kept in ((found.before, slice(None)), (found.after, core)):
        levels, labels, groups = X[kept], model.labels_[kept], GROUPS[kept]
        steps = (levels[:, :, None] > np.arange(4)).reshape(len(levels), -1)
        centres = np.array([steps[labels == j].mean(axis=0) for j in range(5)])
        scatter = np.sqrt([steps[labels == j].var(axis=0).sum() for j in range(5)])
        apart = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag([np.inf] * 5)
        alike = np.add.outer(scatter, scatter) / apart
        assert indices.users == len(levels)
        assert indices.cost == pytest.approx(cost(levels, labels))
        assert indices.davies_bouldin == pytest.approx(alike.max(axis=1).mean())
        assert indices.purity == pytest.approx(purity(groups, labels))
        assert indices.ari == pytest.approx(adjusted_rand_score(groups, labels))


@given(mixed_tables())
def test_dunn_and_silhouette_use_the_distance_between_profiles(table):
    geometry, levels, _ = table
    tally, labels = Tally(geometry, 3), np.arange(len(levels)) % 3
    tally.add(levels, labels)
    found, apart = tally.indices(), distances(geometry, levels, levels)
    together = labels[:, None] == labels
    if apart[together].any():
        assert found.dunn == pytest.approx(apart[~together].min() / apart[together].max())
        silhouette = silhouette_score(apart, labels, metric="precomputed")
        assert found.silhouette == pytest.approx(silhouette, abs=1e-5)
    else:
        assert found.dunn is None


def test_precision_and_recall_are_of_each_segments_commonest_class():
    tally = Tally(Geometry(schema_of(1)), 3)
    tally.add(np.zeros((4, 1), np.uint8), np.array([0, 0, 0, 0]), np.array([0, 0, 0, -1]))
    tally.add(np.zeros((4, 1), np.uint8), np.array([0, 2, 2, -1]), np.array([1, 1, 1, 1]))
    found, precision, recall = tally.indices(), (3 / 4 + 1) / 2, (1 + 2 / 3) / 2
    assert (found.users, found.purity) == (7, pytest.approx(5 / 6))
    assert (found.precision, found.recall) == pytest.approx((precision, recall))
    assert found.f_measure == pytest.approx(2 / (1 / precision + 1 / recall))


def test_a_maps_errors_follow_their_definitions():
    levels, _ = planted(500, 6, 4, unknown=0.1)
    som = NCSOM(4, random_state=0).fit(levels)
    two = som.memberships(levels)[0]
    apart = distances(som.geometry_, levels, som.reference_vectors_)[np.arange(500), two[:, 0]]
    torn = (np.ptp(two // 4, axis=1) > 1) | (np.ptp(two % 4, axis=1) > 1)
    assert som.errors(levels) == pytest.approx((apart.mean(), torn.mean()))


def test_labels_may_be_words_or_missing_and_users_may_be_unplaced(model):
    labels = pd.Series(np.array(["a", "b", "c", None])[GROUPS])
    known = GROUPS < 3
    assert model.evaluate(X, labels).before.purity == purity(GROUPS[known], model.labels_[known])
    nobody = model.evaluate(np.full((3, 6), UNKNOWN, np.uint8))
    assert (nobody.unplaced, nobody.before.users, nobody.before.cost) == (3, 0, None)
    with pytest.raises(InputError, match="as many labels"):
        model.evaluate(X, labels[1:])


def test_memory_does_not_grow_with_the_users(model):
    def peak(chunks):
        tracemalloc.start()
        evaluate(model.model_, model.checkpoint_.neurons, [chunk] * chunks)
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return held

    chunk = np.tile(X, (20, 1)), np.tile(GROUPS, 20)
    assert peak(40) < peak(1) + 500_000


def test_plots_show_the_models_own_numbers(model, tmp_path):
    som = NCSOM(4, random_state=0).fit(X)
    np.testing.assert_allclose(
        plots.similarity_map(som).axes[0].images[0].get_array(), som.similarity_map_
    )
    plane = plots.topic_planes(som, ["x2"]).axes[0].images[0].get_array()
    np.testing.assert_array_equal(np.rint(plane).ravel(), som.reference_vectors_[:, 2])
    shades = plots.segment_profiles(model).axes[0].images[0].get_array()
    np.testing.assert_allclose(
        4 * shades, [X[model.labels_ == j].mean(0) for j in range(5)], atol=0.2
    )
    lines = plots.membership_functions(model, ["x0"]).axes[0].lines
    np.testing.assert_array_equal(sum(line.get_ydata() for line in lines), 1)
    odd = pd.DataFrame({"$ \\bad $": ["$ \\x $", "b", "c"], "n": [0, 1, 2]})
    for draw in (plots.topic_planes, plots.segment_profiles, plots.membership_functions):
        draw(RTC(2).fit(odd)).savefig(tmp_path / "plot.png")


def test_a_plot_that_cannot_be_drawn_says_why(model, monkeypatch):
    with pytest.raises(InputError, match="has no map"):
        plots.similarity_map(FuzzyCentroids(2).fit(X))
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(InputError, match=r"cordstream\[plot\]"):
        plots.similarity_map(model)
