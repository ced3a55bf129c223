import numpy as np
from hypothesis import given

from cordstream.algorithms.knockout import CoreJudge, fit_cores, printed_core, touched
from cordstream.schema.topics import UNKNOWN
from tests.estimators.strategies import mixed_tables


def far_pairs(levels, segments):
    """Pairs in one segment whose Jaccard distance is over 0.3, in whole numbers."""
    sets = ((levels > 0) & (levels != UNKNOWN)).astype(int)
    both = sets @ sets.T
    either = np.add.outer(sets.sum(axis=1), sets.sum(axis=1)) - both
    return (10 * (either - both) > 3 * either) & (segments[:, None] == segments)


@given(mixed_tables(most_topics=150))
def test_a_set_has_a_bit_for_each_touched_topic(table):
    _, levels, _ = table
    bits = np.unpackbits(touched(levels).view(np.uint8), axis=1, bitorder="little")
    np.testing.assert_array_equal(bits[:, : levels.shape[1]], (levels > 0) & (levels != UNKNOWN))
    assert not bits[:, levels.shape[1] :].any()


@given(mixed_tables(most_topics=100))
def test_the_printed_rule_removes_those_far_from_more_than_two(table):
    _, levels, _ = table
    segments = np.arange(len(levels)) % 7 - 1
    expected = (far_pairs(levels, segments).sum(axis=1) <= 2) & (segments >= 0)
    np.testing.assert_array_equal(printed_core(levels, segments), expected)


@given(mixed_tables(most_topics=100))
def test_core_is_at_most_the_segments_quantile_of_far_mass(table):
    _, levels, weights = table
    segments = np.arange(len(levels)) % 2
    judge, far = (
        CoreJudge(fit_cores(levels, segments, 2, weights)),
        far_pairs(levels, segments) @ weights,
    )
    for _ in ("computed", "remembered"):
        core = judge(levels, segments)
        for members in (segments == s for s in np.unique(segments)):
            limit = np.quantile(far[members], 0.8, weights=weights[members], method="inverted_cdf")
            np.testing.assert_array_equal(core[members], far[members] <= limit)


def test_a_bounded_sample_of_sets_agrees_with_all_of_them():
    rng = np.random.default_rng(0)
    levels = (rng.random((2000, 24)) < np.repeat([0.93, 0.08], [8, 16])).astype(np.uint8)
    segments = np.zeros(len(levels), int)
    cores, far = fit_cores(levels, segments, 1), far_pairs(levels, segments).sum(axis=1)
    assert len(np.unique(levels, axis=0)) > 2 * cores.weights.shape[1]
    assert np.mean(CoreJudge(cores)(levels, segments) == (far <= np.quantile(far, 0.8))) > 0.97


def test_no_segment_is_not_core_and_an_unsampled_segment_is():
    levels = np.array([[1, 0], [0, 1], [1, 1]], np.uint8)
    judge = CoreJudge(fit_cores(levels, np.zeros(3, int), 2))
    assert judge(levels, np.array([-1, 1, 1])).tolist() == [False, True, True]
