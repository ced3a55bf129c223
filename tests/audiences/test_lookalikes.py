import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from cordstream import Lookalike
from cordstream.commands.definitions import EstimateAudience, PutAudience
from cordstream.schema.audiences import Brief
from cordstream.schema.errors import InputError
from tests.support.data import planted
from tests.support.lookalikes import TASKS, aucs, msnbc_task
from tests.support.nodes import ids_in_files


@pytest.mark.parametrize("topic", TASKS)
def test_it_matches_logistic_regression_on_msnbc(topic):
    ours, *theirs = aucs(*msnbc_task(topic))
    assert ours >= max(theirs) - 0.001


def test_the_daemon_reaches_the_share_and_keeps_no_seed(local):
    levels, groups = planted(6000, 10, 6, noise=0.05)  # with many equal profiles
    users = np.array([f"user-{n}" for n in range(6000)])
    local.put(users, levels)
    seeds = [*users[groups == 2][:300], *(f"stranger-{n:06}" for n in range(20))]
    answer = local.run(PutAudience("buyers", Brief(seeds=seeds, reach=0.1)))
    report, inside = (
        answer["lookalike"],
        np.array([m.audiences == ["buyers"] for m in local.memberships(*users)]),
    )
    assert (report["seeds"], report["seeds_found"], report["warning"]) == (320, 300, None)
    assert answer["users"] == inside.sum() == pytest.approx(600, rel=0.1)
    assert np.mean(groups[inside] == 2) > 0.98
    assert {one["reach"]: one["lift"] for one in report["lifts"]}[0.1] == pytest.approx(6, rel=0.2)
    assert not ids_in_files(local.folder, "stranger-")
    overlap = local.run(EstimateAudience(Brief(seeds=seeds, reach=0.05)))["audiences"]
    assert overlap[0]["users"] == pytest.approx(300, rel=0.15)
    with pytest.raises(InputError, match="needs 50 seeds with a profile; 29 of 49 have one"):
        local.run(PutAudience("few", Brief(seeds=seeds[-49:], reach=0.1)))


def test_it_says_when_it_is_no_better_than_chance_or_than_volume():
    rng = np.random.default_rng(0)
    X = rng.binomial(4, rng.random((8000, 1)), (8000, 8))
    assert "than chance" in Lookalike().fit(X, rng.random(8000) < 0.1).report_.warning
    assert (
        "than volume" in Lookalike().fit(X, rng.random(8000) < X.sum(axis=1) / 99).report_.warning
    )
    report = Lookalike().fit(X, (X[:, 3] > X[:, 0]) & (rng.random(8000) < 0.5)).report_
    assert report.warning is None
    assert {one.best_level for one in report.topics[:2]} <= {0, 3, 4}


def test_it_works_with_scikit_learn():
    X, groups = planted(3000, 10, 5, unknown=0.1)
    y = np.where(groups == 1, "yes", "no")
    assert cross_val_score(Lookalike(), X, y, scoring="roc_auc", cv=2).min() > 0.99
    model = pickle.loads(pickle.dumps(Lookalike(reach=0.2).fit(X, y)))
    assert np.mean(model.predict(X) == "yes") == pytest.approx(0.2, abs=0.005)
    assert (
        model.predict_proba(X)[y == "yes", 1].mean()
        > 5 * model.predict_proba(X)[y == "no", 1].mean()
    )
