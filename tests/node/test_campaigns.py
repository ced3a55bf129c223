from unittest.mock import patch

import numpy as np
import pytest

from cordstream.algorithms.rates import interval
from cordstream.commands.definitions import PutAudience, Refine
from cordstream.schema.audiences import Brief
from cordstream.schema.outcomes import Outcomes
from cordstream.views.campaigns import Ranker, describe_campaign, describe_campaigns
from cordstream.views.lookups import Found
from tests.support.data import planted
from tests.support.nodes import ids_in_files

LEVELS, GROUPS = planted(3000, 10, 3, noise=0.1)


@pytest.fixture
def site(local):
    local.restart(model={"segments": 3})
    local.put(range(3000), LEVELS)
    local.run(Refine())
    return local


def outcomes(campaign, users, clickers=()):
    shown = [{"user": str(user), "campaign": campaign, "kind": "impression"} for user in users]
    return shown + [{"user": str(u), "campaign": campaign, "kind": "click"} for u in clickers]


def rank(node, user, *campaigns):
    with node.at_its_time():
        return Ranker(node.store).rank(Found(node.store, [str(user)]), campaigns).campaigns


def test_totals_go_to_the_memberships_of_their_time(site):
    site.run(PutAudience("fans", Brief(rule=f"t0 = {LEVELS[0, 0]}")))
    clickers = np.flatnonzero(
        np.random.default_rng(0).random(3000) < np.where(GROUPS[0] == GROUPS, 0.3, 0.03)
    )
    site.credit(outcomes("boots", [*range(3000), "stranger-000001"], clickers))
    found = site.memberships(*range(3000))
    site.put(range(3000), LEVELS * 0)
    site.restart()
    report, own = describe_campaign(site.store, "boots"), found[0].segments[0].id
    inside = np.array([any(s.id == own and s.weight >= 0.25 for s in m.segments) for m in found])
    best, fans = report.segments[0], LEVELS[:, 0] == LEVELS[0, 0]
    assert (report.impressions, report.clicks) == (3001, len(clickers))
    assert (best.id, best.impressions, best.clicks) == (own, inside.sum(), inside[clickers].sum())
    assert best.lift == pytest.approx(best.rate / report.rate, abs=1e-3)
    assert [one.finding for one in report.segments] == ["above", "below", "below"]
    assert (report.audiences[0].impressions, report.audiences[0].clicks) == (
        fans.sum(),
        fans[clickers].sum(),
    )
    assert not ids_in_files(site.folder, "stranger-")


def test_small_counts_are_no_findings_and_move_no_ranking(site):
    lucky, others = np.flatnonzero(GROUPS == 0)[:2], np.flatnonzero(GROUPS > 0)
    site.credit(outcomes("lucky", [*lucky, *others], [*lucky[:1], *others[::100]]))
    site.credit(
        outcomes("good", range(3000), range(0, 3000, 20)) + outcomes("new", lucky, lucky[:1])
    )
    [small] = [
        one for one in describe_campaign(site.store, "lucky").segments if one.impressions == 2
    ]
    assert (small.rate, small.lift, small.finding) == (0.5, None, None)
    ranked = {
        one.id: one.rate for one in rank(site, lucky[0], "lucky", "good", "new", "unheard of")
    }
    assert ranked["good"] > 2 * ranked["lucky"]
    assert ranked["new"] < 0.07
    assert [one.id for one in rank(site, "stranger", "lucky", "good")] == ["good", "lucky"]


def test_an_id_counts_once_and_an_alias_counts_for_its_login(site):
    site.click({"anonymous_id": "phone", "user": "7", "topic": "t0"})
    batch = [one | {"id": "ad-1"} for one in outcomes("boots", ["phone"], ["phone"])]
    site.credit(batch * 2)
    site.restart()
    site.credit(batch)
    report = describe_campaign(site.store, "boots")
    assert (report.impressions, report.clicks) == (1, 1)
    assert site.memberships(7)[0].segments[0].id in [one.id for one in report.segments]


def test_campaigns_have_a_limit_and_can_be_forgotten(site):
    with patch("cordstream.wire.outcomes.MAX_CAMPAIGNS", 2):
        rejected = site.credit([*outcomes("a", [1]), *outcomes("b", [1]), *outcomes("c", [1]), {}])
        assert [reason[:14] for _, reason in rejected] == ["there are 2 ca", "not an outcome"]
        list(site.node.role.submit(Outcomes.forgetting("a")))
        assert not site.credit(outcomes("c", [1]))
    assert [one.id for one in describe_campaigns(site.store).campaigns] == ["b", "c"]


def test_intervals_of_rates_cover_the_truth():
    rng = np.random.default_rng(0)
    rates, trials = rng.uniform(0.002, 0.2, 20_000), rng.integers(1000, 20_000, 20_000)
    low, high = interval(rng.binomial(trials, rates), trials)
    assert 0.95 <= np.mean((low <= rates) & (rates <= high)) <= 0.96
