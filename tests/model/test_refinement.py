import itertools

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import adjusted_rand_score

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
    born = max(ids) + 1
    assert changes(audience.refine()) == [("birth", born, None)]
    assert np.mean(audience.firsts(new) == born) > 0.99
    assert np.mean(audience.firsts(old) == before) > 0.97

    audience.remove(np.arange(40_000) >= 38_000)
    audience.refine()
    assert audience.model.ids == ids
    assert [(c.kind, c.segment) for c in audience.model.changes] == [("retirement", born)]
    audience.add(new)
    assert changes(audience.refine()) == [("return", born, None)]


def test_an_even_merger_is_a_new_segment_and_both_ids_return():
    (audience := Audience(planted(6000, 12, 4)[0], segments=4)).refine()
    before = audience.firsts()
    audience.settings = replace(audience.settings, segments=3)
    born, (_, one, _), (_, other, _) = found = changes(audience.refine())
    assert found == [("birth", 5, None), ("merge", one, 5), ("merge", other, 5)]
    audience.settings = replace(audience.settings, segments=4)
    assert changes(audience.refine()) == [
        ("return", one, None),
        ("return", other, None),
        ("retirement", born[1], None),
    ]
    assert np.array_equal(audience.firsts(), before)


def test_a_small_segment_merges_into_a_large_one_and_a_lumped_one_splits_off():
    levels, labels = planted(6000, 12, 2, imbalance=4)
    (audience := Audience(levels, segments=1)).refine()
    audience.settings = replace(audience.settings, segments=2)
    assert changes(audience.refine()) == [("split", 2, 1)]
    assert np.array_equal(audience.firsts(), 2 - labels)
    audience.settings = replace(audience.settings, segments=1)
    assert changes(audience.refine()) == [("merge", 2, 1)]


def test_switching_to_auto_or_to_another_weighting_fits_afresh():
    (audience := Audience(planted(6000, 12, 4)[0], segments=9)).refine()
    audience.settings = replace(audience.settings, segments="auto")
    assert len(ids := audience.refine().model.ids) == 4
    audience.settings = replace(audience.settings, weighting="balanced")
    assert (audience.refine().model.weighting, audience.model.ids) == ("balanced", ids)
    audience.settings = replace(audience.settings, weighting=None)
    assert audience.refine().verdict == "unchanged"


def test_small_segments_are_merged_away():
    levels, labels = planted(3000, 12, 4)
    (audience := Audience(levels)).refine()
    audience.remove((labels == 0) & (np.cumsum(labels == 0) > 49))
    audience.refine()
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
