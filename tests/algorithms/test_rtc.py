import numpy as np
import pytest
from hypothesis import given
from sklearn.metrics import adjusted_rand_score

from cordstream.algorithms import rtc
from cordstream.algorithms.points import Points
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.refinement import Refinement
from cordstream.model.settings import ModelSettings
from cordstream.model.snapshot import Sample, Snapshot
from cordstream.schema.topics import UNKNOWN
from tests.estimators.strategies import mixed_tables
from tests.support.data import planted, points_of

ALPHA = 0.6180339  # far from any fraction that would make contributions tie


def pair_values(geometry, levels, alpha=ALPHA):
    """The paper's Ψ: agreements, less α times the mean of the two self-similarities."""
    agree = (levels[:, None] == levels) & (levels != UNKNOWN)
    similar = agree @ np.array([topic.weight for topic in geometry.schema.topics])
    return similar - alpha * np.add.outer(np.diag(similar), np.diag(similar)) / 2


def criterion(values, weights, labels, closeness):
    return weights @ (values * closeness[labels][:, labels]) @ weights


@given(mixed_tables())
def test_the_best_cell_has_the_highest_smoothed_contribution(table):
    geometry, levels, weights = table
    relation = rtc.Relation(Points.from_profiles(geometry, levels, weights), ALPHA)
    labels, closeness = np.arange(len(levels)) % 9, rtc.closeness_of(3, 1.2)
    contributions = pair_values(geometry, levels) * weights @ closeness[labels]
    best = relation.best(relation.sums(labels, closeness))
    reached = contributions[np.arange(len(levels)), best]
    np.testing.assert_allclose(reached, contributions.max(axis=1), atol=1e-6)


@given(mixed_tables())
def test_sweeps_raise_the_criterion_until_no_single_move_can(table):
    geometry, levels, weights = table
    relation = rtc.Relation(Points.from_profiles(geometry, levels, weights), ALPHA)
    values, closeness = pair_values(geometry, levels), rtc.closeness_of(2, 0.8)
    labels, order = np.arange(len(levels)) % 4, np.arange(len(levels))
    reached = criterion(values, weights, labels, closeness)
    while relation.sweep(labels, closeness, order):
        before, reached = reached, criterion(values, weights, labels, closeness)
        assert reached > before
    for i, cell in np.ndindex(len(levels), 4):
        moved = np.where(order == i, cell, labels)
        assert criterion(values, weights, moved, closeness) <= reached + 1e-4


@given(mixed_tables())
def test_an_entry_contributes_what_its_users_do(table):
    geometry, levels, weights = table
    entries = np.arange(len(levels)) // 3
    count = entries[-1] + 1
    masses = np.bincount(entries, weights)
    points = Points.from_histograms(
        geometry, geometry.histograms(levels, entries, count, weights), masses
    )
    relation, labels = rtc.Relation(points, ALPHA), np.arange(count) % 4
    by_user = pair_values(geometry, levels) * weights @ np.eye(4)[labels[entries]]
    by_entry = (np.eye(count)[entries].T * weights) @ by_user
    best = relation.best(relation.sums(labels, np.eye(4)))
    np.testing.assert_allclose(by_entry[np.arange(count), best], by_entry.max(axis=1), atol=1e-2)


def test_alpha_comes_from_the_pairs():
    levels, groups = planted(200, 40, 4)
    points, within = points_of(levels), groups[:, None] == groups
    similar = pair_values(points.geometry, levels, alpha=0) / 40
    assert 2 * rtc.derive_alpha(points) == pytest.approx(
        similar[within].mean() + similar[~within].mean()
    )
    alpha = rtc.derive_alpha(points, 16)
    assert np.mean(similar > alpha) >= 1 / 16 > np.mean(similar > alpha + 1 / 40)


@pytest.mark.parametrize("unknown", [0, 0.2])
def test_relational_analysis_finds_the_number_of_groups(unknown):
    levels, groups = planted(1500, 40, 5, unknown=unknown)
    points = points_of(levels)
    labels = rtc.analyse(points, rtc.derive_alpha(points), 64, np.arange(len(points)))
    assert adjusted_rand_score(groups, labels) > 0.98
    assert rtc.analyse(points, 1, 3, np.arange(len(points))).max() == 2


def test_cells_that_touch_are_alike_and_a_resumed_map_stays_put():
    points = points_of(planted(3000, 20, 4)[0])
    neurons = rtc.train(points, 6, np.random.default_rng(0))
    apart, steps = points.geometry.between(neurons, neurons), rtc.grid_offsets(6).sum(axis=2)
    assert apart[steps == 1].mean() < 0.5 * apart[steps > 3].mean()
    moved = np.diag(points.geometry.between(neurons, rtc.resume(points, neurons)))
    assert moved.mean() < 0.2 * apart[steps == 1].mean()


@pytest.mark.parametrize("k", [3, 8])
def test_the_engine_finds_k_with_this_map(k):
    levels, groups = planted(4000, 30, k, seed=k, imbalance=4)
    points, settings = points_of(levels), ModelSettings(map="rtc", map_side=8)
    first = Refinement(Snapshot(points, Sample(levels)), settings, Checkpoint(), None, 0).run()
    assert len(rtc.propose(points, first.checkpoint.neurons)) == len(first.model.ids) == k
    assert adjusted_rand_score(groups, first.model.score(levels).rows["first"]) > 0.98
    again = Refinement(
        Snapshot(points, Sample(levels)), settings, first.checkpoint, first.model, 0
    ).run()
    assert again.verdict == "unchanged"
