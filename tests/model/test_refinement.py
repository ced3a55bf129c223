import itertools

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import adjusted_rand_score

from cordstream.algorithms.fuzzy_centroids import Fit
from cordstream.model.refinement import object_to
from cordstream.model.search import Search
from cordstream.schema.topics import UNKNOWN
from tests.support.audiences import Audience
from tests.support.data import cost, msnbc, planted, points_of


def changes(outcome):
    return [(change.kind, change.segment, change.other) for change in outcome.model.changes]


def test_auto_finds_planted_groups():
    found = []
    for k, topics, imbalance in itertools.product((3, 5, 8, 12, 20), (10, 30, 100), (1, 10)):
        levels, labels = planted(12_000, topics, k, seed=k + topics, imbalance=imbalance)
        (audience := Audience(levels)).refine()
        found.append(len(audience.model.ids) == k)
        points = points_of(levels)
        truth = points.nearest(points.centroids(points.histograms(labels, k))).which[:, 0]
        if found[-1] and adjusted_rand_score(labels, truth) >= 0.96:  # separable
            assert adjusted_rand_score(labels, audience.firsts()) >= 0.95
    assert np.mean(found) >= 0.9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("who", ["everyone", "busy readers", "with outliers"])
def test_auto_gives_a_useful_number_where_there_is_no_gap(who, seed):
    levels = msnbc()[msnbc().sum(axis=1) > 1] if who == "busy readers" else msnbc()
    if who == "with outliers":
        levels = np.vstack([levels[:95_000], planted(5000, 17, 1, seed)[0]])
    (audience := Audience(levels, seed=seed)).refine()
    assert 8 <= len(audience.model.ids) <= 32
    assert len(set(audience.model.names)) == len(audience.model.ids)


@pytest.mark.parametrize("order", ["file", "sorted"])
def test_a_growing_audience_is_not_stuck_with_its_first_model(order):
    levels = msnbc() if order == "file" else msnbc()[np.lexsort(msnbc().T)]
    audience = Audience(levels[:100], segments=12)
    for part in np.split(levels[100:], [900, 30_000, 300_000, 600_000, 900_000]):
        audience.refine()
        audience.add(part)
    audience.refine()
    assert len(audience.model.ids) == 12
    assert cost(levels, audience.firsts()) <= 1.46


@pytest.mark.parametrize("segments", [12, "auto"])
def test_a_steady_stream_keeps_its_ids_and_its_users(segments):
    levels = np.random.default_rng(0).permutation(msnbc())
    (audience := Audience(levels[:200_000], segments=segments)).refine()
    ids, before = audience.model.ids, audience.firsts(levels)
    for n in range(20):
        audience.remove(np.arange(200_000) < 20_000)
        audience.add(levels[200_000 + 20_000 * n :][:20_000])
        if n == 10:
            audience.restart()
        audience.refine()
        assert audience.model.ids == ids
    assert np.mean(audience.firsts(levels) != before) < 0.01


@pytest.mark.parametrize("base", ["planted", "msnbc"])
def test_a_new_audience_gets_a_segment_and_loses_it_when_it_leaves(base):
    old = planted(38_000, 17, 6)[0] if base == "planted" else msnbc()[:38_000]
    new = np.zeros((2000, 17), np.uint8)
    new[:, 14:] = np.random.default_rng(0).integers(3, 5, (2000, 3))
    (audience := Audience(old)).refine()
    ids, before = audience.model.ids, audience.firsts()

    audience.add(new)
    assert audience.refine().verdict == "waiting"
    born = max(ids) + 1
    assert changes(audience.refine()) == [("birth", born, None)]
    assert np.mean(audience.firsts(new) == born) > 0.99
    assert np.mean(audience.firsts(old) == before) > 0.97

    audience.remove(np.arange(40_000) >= 38_000)
    audience.refine(forced=True)
    assert audience.model.ids == ids
    assert [(c.kind, c.segment) for c in audience.model.changes] == [("retirement", born)]
    audience.add(new)
    assert changes(audience.refine(forced=True)) == [("birth", born + 1, None)]


def test_another_k_is_recorded_as_merges_and_splits():
    (audience := Audience(planted(6000, 12, 4)[0], segments=4)).refine()
    audience.settings = replace(audience.settings, segments=3)
    [(kind, gone, heir)] = changes(audience.refine())
    assert (kind, {*audience.model.ids, gone}) == ("merge", {1, 2, 3, 4})
    audience.settings = replace(audience.settings, segments=4)
    assert changes(audience.refine()) == [("split", 5, heir)]


def test_small_segments_are_merged_away():
    levels, labels = planted(3000, 12, 4)
    (audience := Audience(levels)).refine()
    audience.remove((labels == 0) & (np.cumsum(labels == 0) > 49))
    audience.refine(forced=True)
    assert len(audience.model.ids) == 3


@pytest.mark.parametrize("segments", [12, "auto"])
@pytest.mark.parametrize(
    ("rows", "k"),
    [
        ([[1, 2]], 1),
        ([[0, 0]] * 9, 1),
        ([[0, 4], [4, 0], [4, 4]] * 9, 3),
        ([[UNKNOWN] * 2, [1, UNKNOWN]], 1),
    ],
)
def test_few_distinct_profiles_give_few_segments(rows, k, segments):
    audience = Audience(np.array(rows, np.uint8), segments=segments, min_segment_users=1)
    assert [audience.refine().verdict for _ in range(2)] == ["published", "unchanged"]
    assert len(audience.model.ids) == k
    scored = audience.model.score(np.array([[UNKNOWN] * 2, rows[-1]], np.uint8)).rows
    assert (scored["first"] > 0).tolist() == [False, True]
    assert scored["weight"].tolist() == [0, 10_000]


def test_a_collapsed_or_worse_model_is_withheld(monkeypatch):
    (audience := Audience(planted(3000, 12, 4)[0], segments=4)).refine()
    points, model = audience.tree.points(), audience.model

    def fit(centroids):
        return Fit(centroids, points.cost(points.nearest(centroids).which[:, 0]), 1)

    assert object_to(points, fit(model.centroids[::-1]), model) is None
    assert object_to(points, fit(model.centroids[[0, 1, 2, 2]]), model) == "worse"
    monkeypatch.setattr(Search, "fixed", lambda *_: fit(np.tile(points.mean, (4, 1))))
    assert audience.refine()[1:] == ("collapsed", None)
    np.testing.assert_array_equal(audience.checkpoint.centroids, model.centroids)


def test_names_say_what_sets_a_segment_apart():
    levels = np.repeat(
        np.array([[3, 0, 1, 2], [0, 4, 1, 0], [0, 0, 1, 0]], np.uint8), [100, 90, 300], axis=0
    )
    (audience := Audience(levels)).refine()
    assert audience.model.names == ["t1 no, t0 no", "t0 high, t3 medium", "t1 absolute"]
