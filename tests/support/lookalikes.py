"""Lookalike tasks on public data, beside scikit-learn's logistic regression."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cordstream import Lookalike
from tests.support.data import msnbc

TASKS = {"travel": 14, "health": 8}  # the topics' columns in MSNBC


def msnbc_task(topic):
    """The profiles without that topic, and who reads it."""
    return np.delete(msnbc(), TASKS[topic], 1), msnbc()[:, TASKS[topic]] > 0


def aucs(X, wanted, seed=0):
    """Half of the wanted users are the seeds, and the other half are to be found.

    Returns our AUC, and those of logistic regression on levels and on cumulative codes.
    """
    rng = np.random.default_rng(seed)
    seeds = wanted & (rng.random(len(X)) < 0.5)
    sample = rng.choice(len(X), min(20_000, len(X)), replace=False)
    tested = np.flatnonzero(~seeds & (wanted | (rng.random(len(X)) < 200_000 / len(X))))
    rows, labels = (
        np.r_[np.flatnonzero(seeds), sample],
        np.arange(seeds.sum() + len(sample)) < seeds.sum(),
    )
    scores = [Lookalike(levels=5).fit(X, seeds).decision_function(X[tested])]
    for coded, model in (
        (lambda levels: levels, LogisticRegression(max_iter=1000)),
        (
            lambda levels: np.hstack([levels > n for n in range(4)]),
            LogisticRegression(alpha=10, max_iter=1000),
        ),
    ):
        scores.append(model.fit(coded(X[rows]), labels).decision_function(coded(X[tested])))
    return [roc_auc_score(wanted[tested], one) for one in scores]
