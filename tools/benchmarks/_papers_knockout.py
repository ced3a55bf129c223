"""Bhatia and Dixit's experiment, on MSNBC sessions in place of their web log."""

import numpy as np
from minisom import MiniSom
from sklearn.cluster import KMeans

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.knockout import CoreJudge, fit_cores, printed_core
from cordstream.estimators.indices import Tally
from tests.support.data import msnbc, msnbc_views, schema_of
from tools.benchmarks._harness import table

SESSIONS = 100  # the printed rule empties larger clusters
SEEDS = range(10)
INDICES = ("davies_bouldin", "dunn", "precision", "recall", "f_measure")
# Each index as printed, before and after.
PRINTED = {
    ("k-means", 10): (1.69, 1.63, 0.24, 0.28, 0.95, 1.00, 0.25, 0.25, 0.40, 0.40),
    ("k-means", 15): (1.83, 1.63, 0.26, 0.26, 0.91, 0.92, 0.24, 0.24, 0.37, 0.38),
    ("k-means", 20): (1.55, 1.55, 0.27, 0.29, 0.91, 0.92, 0.21, 0.21, 0.34, 0.34),
    ("SOM", 10): (2.57, 2.42, 0.21, 0.25, 0.89, 0.91, 0.08, 0.08, 0.14, 0.14),
    ("SOM", 15): (2.42, 1.33, 0.22, 0.26, 0.67, 0.68, 0.09, 0.10, 0.16, 0.17),
    ("SOM", 20): (1.90, 1.72, 0.21, 0.28, 0.74, 0.78, 0.09, 0.09, 0.16, 0.17),
}


def run():
    print(f"Bhatia and Dixit: before → after, median of {len(SEEDS)} draws of {SESSIONS} users\n")
    columns = ["Davies–Bouldin", "Dunn", "Precision", "Recall", "F-measure"]
    table(["Clusters", "Rule", "Removed", *columns], rows(*sessions()))


def sessions():
    """As in the paper, the sets of those with three views or more; and their most viewed topic."""
    users, topics = msnbc_views()
    views = np.bincount(users * 17 + topics, minlength=msnbc().size).reshape(-1, 17)
    views = views[views.sum(axis=1) >= 3]
    return (views > 0).astype(np.uint8), views.argmax(axis=1)


def rows(sets, classes):
    for (method, k), printed in PRINTED.items():
        yield [f"{method}, {k}", "paper's figures", "", *pairs(printed[::2], printed[1::2])]
        trials = [list(trial(sets, classes, method, k, seed)) for seed in SEEDS]
        before, *afters = np.ma.median(np.ma.masked_invalid(np.array(trials, float)), 0).filled(
            np.nan
        )
        for rule, after in zip(("printed", "default"), afters, strict=True):
            yield ["", rule, f"{1 - after[0] / SESSIONS:.0%}", *pairs(before[1:], after[1:])]


def pairs(before, after):
    return [f"{a:.2f} → {b:.2f}".replace("nan", "none") for a, b in zip(before, after, strict=True)]


def trial(sets, classes, method, k, seed):
    drawn = np.random.default_rng(seed).choice(len(sets), SESSIONS, replace=False)
    sets, classes = sets[drawn], classes[drawn]
    labels = cluster(sets.astype(float), method, k, seed)
    judge = CoreJudge(fit_cores(sets, labels, k))
    for kept in (True, printed_core(sets, labels), judge(sets, labels)):
        tally = Tally(Geometry(schema_of(17, ["no", "yes"])), k)
        tally.add(sets, np.where(kept, labels, -1), classes)
        found = tally.indices()
        yield [found.users, *(getattr(found, index) for index in INDICES)]


def cluster(rows, method, k, seed):
    if method == "k-means":
        return KMeans(k, n_init=10, random_state=seed).fit_predict(rows)
    som = MiniSom(5, k // 5, rows.shape[1], random_seed=seed)
    som.train(rows, 20 * len(rows), random_order=True)
    return np.array([np.ravel_multi_index(som.winner(row), (5, k // 5)) for row in rows])
