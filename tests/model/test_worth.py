"""With default settings, segments are about tastes that an advertiser would pay for."""

import json
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import spearmanr

from cordstream import Cord
from tests.estimators.uci import purity
from tests.support.audiences import Audience
from tests.support.campaigns import journey_trial, msnbc_trial
from tests.support.daemons import cordstream
from tests.support.data import msnbc, planted, scaled_levels, sparse_audiences

FRONTPAGE, LOCAL, SPORTS, MSN_SPORTS = 0, 3, 13, 12


@pytest.mark.parametrize(("make_trial", "least"), [(msnbc_trial, 9.0), (journey_trial, 1.65)])
def test_campaign_lift_through_init_and_fit(tmp_path, make_trial, least):
    table = (trial := make_trial()).fit(tmp_path)
    k = table["segment_1"].nunique()
    assert k <= 32
    assert trial.lift_of(table) >= max(least, trial.lift_of_k_means(k))
    for segment in json.loads(cordstream("segments", "--json", cwd=tmp_path).stdout)["segments"]:
        assert not any(part.endswith(" no") for part in segment["name"].split(", "))


def test_tiers_follow_heavy_readers_views_even_through_profile_messages(tmp_path):
    table = (trial := journey_trial()).fit(tmp_path)
    assert spearmanr(table["tier_1"], trial.past.sum(axis=1)).statistic > 0.95
    derived = cordstream("derive", "clicks.csv", cwd=tmp_path).stdout
    cordstream("fit", "-", "--state", "other", input=derived, cwd=tmp_path)
    lines = cordstream("export", "--tiers", "--state", "other", cwd=tmp_path).stdout.splitlines()
    tiers = {int(found["user"]): found["tiers"][0]["id"] for found in map(json.loads, lines)}
    assert [tiers[user] for user in table["user"]] == table["tier_1"].tolist()


@pytest.mark.parametrize("groups", [2, 5, 8])
def test_auto_finds_planted_tastes_among_heavy_readers(groups):
    rng = np.random.default_rng(groups)
    labels, tastes = rng.integers(0, groups, 6000), np.kron(np.eye(groups), np.ones(3)) + 0.02
    counts = rng.multinomial(rng.integers(20, 2000, 6000), (tastes / tastes[0].sum())[labels])
    found = Cord(weighting="balanced", levels=5, random_state=0).fit(scaled_levels(counts))
    assert (found.n_segments_, purity(labels, found.labels_)) == (groups, 1)


def test_a_few_robots_do_not_make_everyone_else_one_segment():
    robots = np.tile(np.eye(50, dtype=np.uint8)[:3].sum(axis=0, dtype=np.uint8) * 4, (300, 1))
    levels = np.vstack([scaled_levels(journey_trial().past), robots])
    assert Cord(weighting="balanced", random_state=0).fit(levels).n_segments_ >= 20


@pytest.mark.parametrize("topics", [300, 1000])
@pytest.mark.parametrize(
    ("segments", "untidiness"), [(100, {}), ("auto", {}), (100, {"touched": 0.7, "noise": 4})]
)
def test_a_hundred_audiences_in_a_wide_sparse_schema(topics, segments, untidiness):
    levels, labels = sparse_audiences(30_000, topics, **untidiness)
    found = Cord(segments, levels=5, random_state=0).fit(levels)
    assert found.n_segments_ == 100
    assert purity(labels, found.labels_) >= 0.95


@pytest.mark.parametrize("weighting", ["equal", "balanced"])
def test_each_pick_becomes_a_segment_about_its_kind_of_user_and_stays_one(weighting):
    (audience := Audience(msnbc()[:200_000], weighting=weighting)).refine()
    ids, before = audience.model.ids, audience.firsts()
    geometry, checkpoint = audience.model.geometry, audience.checkpoint
    means = geometry.per_topic(checkpoint.neurons * geometry.rank_of)
    kinds = [SPORTS, MSN_SPORTS, LOCAL, FRONTPAGE]
    cells = (2 * means[:, kinds] - means.sum(axis=1, keepdims=True)).argmax(axis=0)
    audience.refine(picked=checkpoint.neurons[cells])
    typical = geometry.reference_ranks(checkpoint.neurons[cells])
    picked = audience.firsts(typical)

    def check():
        assert audience.firsts(typical).tolist() == picked.tolist()
        for segment, topic in zip(picked, kinds, strict=True):
            assert np.mean(audience.levels[audience.firsts() == segment, topic] > 0) > 0.75
            assert f"t{topic} " in audience.model.names[audience.model.ids.index(segment)]

    check()
    for start in range(200_000, 900_000, 100_000):
        audience.add(msnbc()[start:][:100_000])
        audience.refine()
        check()

    audience.unpin()
    audience.refine()
    assert set(audience.model.ids) >= set(ids)
    assert np.mean(audience.firsts(msnbc()[:200_000]) == before) > 0.9


@pytest.mark.parametrize("kinds", list(combinations(range(4), 2)))
def test_a_picked_segment_is_never_half_made_of_strangers(kinds):
    levels, labels = planted(6000, 100, 4)
    (audience := Audience(levels)).refine()
    neurons = audience.checkpoint.neurons
    of_cells = audience.firsts(audience.model.geometry.reference_ranks(neurons))
    cells = [np.argmax(of_cells == audience.firsts()[labels == kind][0]) for kind in kinds]
    audience.refine(picked=neurons[cells])
    firsts = audience.firsts()
    for kind in kinds:
        assert np.mean(labels[firsts == firsts[labels == kind][0]] == kind) > 0.95
