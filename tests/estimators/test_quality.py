"""The figures on public data. `tools/bench quality` and `papers` measure the peers' side."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from cordstream import NCSOM, RTC, Cord, FuzzyCentroids
from cordstream.schema.topics import UNKNOWN
from tests.estimators.uci import one_hot, purity, uci
from tests.support.data import msnbc

SEEDS = range(10)


@pytest.mark.parametrize("hidden", [0, 0.2])
@pytest.mark.parametrize("name", ["Wisconsin", "Soybean", "Zoo"])
def test_cord_agrees_with_known_classes_at_least_as_well_as_k_means(name, hidden):
    scores = []
    for seed in SEEDS:
        data = uci(name).hiding(hidden, seed)
        levels, known = data.levels, data.levels != UNKNOWN
        filled = np.where(known, levels, levels.mean(axis=0, where=known))
        peer = KMeans(data.classes, n_init=10, random_state=seed)
        found = Cord(data.classes, random_state=seed).fit_predict(levels)
        found = found, peer.fit_predict(filled), peer.fit_predict(one_hot(levels))
        scores.append([adjusted_rand_score(data.labels, labels) for labels in found])
    ours, *peers = np.median(scores, axis=0)
    assert ours >= max(*peers, 0.8)


@pytest.mark.parametrize("name", ["Wisconsin", "Soybean", "Zoo"])
def test_auto_finds_the_known_classes_of_small_tables(name):
    levels, classes = uci(name)
    found = (Cord(random_state=seed).fit_predict(levels) for seed in SEEDS)
    assert np.median([adjusted_rand_score(classes, labels) for labels in found]) >= 0.8


@pytest.mark.parametrize(
    ("name", "side", "least"), [("Zoo", 5, 0.97), ("Car", 10, 0.8017), ("SPECT", 4, 0.8182)]
)
def test_rtc_purity(name, side, least):
    levels, classes = uci(name)
    found = [purity(classes, RTC(side, random_state=seed).fit_predict(levels)) for seed in SEEDS]
    assert np.median(found) >= least


def test_knockout_sharpens_msnbc_and_keeps_the_same_share_at_any_size():
    few = msnbc()[np.random.default_rng(0).choice(len(msnbc()), 20_000, replace=False)]
    small, large = (Cord(12, levels=5, random_state=0).fit(X).evaluate(X) for X in (few, msnbc()))
    for found in (small, large):
        assert found.after.davies_bouldin < found.before.davies_bouldin
        assert found.knocked_out <= 0.3
    assert small.knocked_out == pytest.approx(large.knocked_out, abs=0.02)
    assert not Cord(12, random_state=0).fit(few).is_core(few, rule="paper").any()


def test_the_map_of_msnbc_is_varied_and_in_order_where_the_printed_one_collapses():
    som = NCSOM(levels=5, random_state=0).fit(msnbc())
    quantisation, topographic = som.errors(msnbc())
    assert len(np.unique(som.reference_vectors_, axis=0)) >= 100
    assert quantisation < 1.1
    assert topographic <= 0.08
    printed = NCSOM(levels=5, rule="paper", random_state=0).fit(msnbc()[:50_000])
    assert len(np.unique(printed.reference_vectors_, axis=0)) == 1


def test_printed_fuzzy_centroids_collapse_on_msnbc_and_the_default_does_not():
    levels = msnbc()[:20_000]
    default = FuzzyCentroids(12, random_state=0).fit(levels)
    printed = FuzzyCentroids(12, 1.8, "expected", "all", default.centroids_).fit(levels)
    assert np.ptp(printed.centroids_, axis=0).max() < 0.01
    np.testing.assert_allclose(printed.predict_proba(levels), 1 / 12, atol=0.01)
    assert np.bincount(default.labels_).max() < 0.25 * len(levels)
