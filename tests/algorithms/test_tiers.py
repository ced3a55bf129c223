import numpy as np
import pytest
from hypothesis import given
from msgspec.structs import replace

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.tiers import fit_tiers, fit_topic_tiers, totals
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Model
from cordstream.model.refinement import Refinement
from cordstream.model.settings import ModelSettings
from cordstream.model.snapshot import Sample, Snapshot
from cordstream.schema.errors import InputError
from cordstream.schema.memberships import WHOLE
from cordstream.schema.topics import UNKNOWN, Schema, Topic
from cordstream.store import codec
from tests.estimators.strategies import mixed_tables
from tests.support.data import msnbc, planted, points_of, schema_of


def shares(found, tiers):
    spread = np.zeros((len(found.which), tiers + 1))
    spread[np.arange(len(spread)), found.which[:, 1]] = 1 - found.first_weight
    spread[np.arange(len(spread)), found.which[:, 0]] = found.first_weight
    return spread[:, :-1]


@given(mixed_tables())
def test_a_total_is_the_share_of_the_known_ordered_range(table):
    geometry, levels, _ = table
    counted = (levels != UNKNOWN) * [t.weight * t.ordered for t in geometry.schema.topics]
    with np.errstate(invalid="ignore"):
        expected = (counted * levels).sum(axis=1) / (counted @ (geometry.sizes - 1))
    np.testing.assert_allclose(totals(geometry, levels), expected, atol=1e-8)


@given(mixed_tables())
def test_memberships_are_triangles_over_the_frequency_centres_of_totals(table):
    geometry, levels, weights = table
    tiers, total = fit_tiers(geometry, levels, weights), totals(geometry, levels)
    found, known, count = tiers(geometry, levels), ~np.isnan(total), len(tiers.centres)
    assert (found.which[~known] == -1).all()
    assert (found.first_weight[~known] == 0).all()
    if known.any():
        below = (total[known, None] > total) + (total[known, None] == total) / 2
        places = below @ weights / weights[known].sum()
        triangles = [np.interp(places, tiers.centres, peak) for peak in np.eye(count)]
        np.testing.assert_allclose(shares(found, count)[known], np.transpose(triangles), atol=2e-4)
        assert (found.first_weight[known] >= 0.5).all()


def test_many_distinct_totals_give_even_tiers_from_a_bounded_table():
    rng = np.random.default_rng(0)
    topics = tuple(Topic(f"t{t}", (0, 1, 2, 3), weight=rng.uniform(1, 2)) for t in range(12))
    geometry, levels = Geometry(Schema(topics)), rng.integers(0, 4, (20_000, 12), np.uint8)
    tiers = fit_tiers(geometry, levels)
    assert len(tiers.totals) <= 1024
    np.testing.assert_allclose(np.bincount(tiers(geometry, levels).which[:, 0]), 5000, atol=40)


@pytest.mark.parametrize("unknown", [0, 0.4])
def test_the_printed_rule_follows_the_papers_steps(unknown):
    levels, _ = planted(300, 3, 6, unknown=unknown)
    geometry = Geometry(schema_of(3))
    found = shares(fit_topic_tiers(geometry, levels)(geometry, levels), 5)
    f = np.array(
        [np.bincount(c[c != UNKNOWN], minlength=5) / (c != UNKNOWN).sum() for c in levels.T]
    )
    centres = np.cumsum(np.c_[f[:, 0] / 2, (f[:, :-1] + f[:, 1:]) / 2], axis=1)
    for profile, got in zip(levels, found, strict=True):
        known, expected = np.flatnonzero(profile != UNKNOWN), np.zeros(5)
        offsets = centres[known, profile[known], None] - centres[known]
        boxed, squares = (np.abs(offsets) <= f[known] / 2).all(axis=0), (offsets**2).sum(axis=0)
        if len(known) and boxed.any():
            expected[boxed] = 1
        elif len(known):
            first = squares.argmin()
            two = [first, min({first - 1, first + 1} - {-1, 5}, key=squares.__getitem__)]
            expected[two] = (1 / squares[two]) / (1 / squares[two]).sum()
        np.testing.assert_allclose(got, expected, atol=1e-9)


def test_the_printed_rule_refuses_scales_of_different_lengths():
    geometry = Geometry(Schema((Topic("a", (0, 1)), Topic("b", (0, 1, 2)))))
    with pytest.raises(InputError, match="same number of levels"):
        fit_topic_tiers(geometry, np.zeros((1, 2), np.uint8))


def test_only_the_default_spreads_msnbc():
    levels, geometry = msnbc()[:100_000], Geometry(schema_of(17))
    default, printed = (
        fit(geometry, levels)(geometry, levels) for fit in (fit_tiers, fit_topic_tiers)
    )
    assert np.bincount(default.which[:, 0]).min() / len(levels) > 0.1
    assert np.bincount(default.which[:, 0]).max() / len(levels) < 0.8
    assert np.mean(printed.which[:, 0] == 0) > 0.99
    for first, second in (default.which.T, printed.which.T):
        assert (np.abs(first - second)[second >= 0] == 1).all()


def test_turning_tiers_on_publishes_a_model_that_scores_them():
    levels, _ = planted(2000, 8, 3)
    snapshot, settings = Snapshot(points_of(levels), Sample(levels)), ModelSettings(segments=3)
    checkpoint, _, first = Refinement(snapshot, settings, Checkpoint(), None, 0).run()
    assert not first.score(levels).rows["tier"].any()
    assert Refinement(snapshot, settings, checkpoint, first, 0).run().verdict == "unchanged"

    settings = replace(settings, publish_tiers=True)
    published = Refinement(snapshot, settings, checkpoint, first, 0).run().model
    model = codec.loads(codec.dumps(published), Model)
    levels[0] = UNKNOWN
    rows, (which, weight) = model.score(levels).rows, first.tiers_of(levels)
    assert model.n_tiers == 5
    assert rows["tier"][0] == 0
    np.testing.assert_array_equal(np.c_[rows["tier"], rows["next_tier"]], which + 1)
    np.testing.assert_allclose(rows["tier_weight"] / WHOLE, weight, atol=1 / WHOLE)
