"""What the four papers report, measured again."""

import numpy as np
from sklearn.cluster import KMeans

from cordstream import RTC, FuzzyCentroids
from tests.estimators.uci import one_hot, purity, uci
from tests.support.data import cost, msnbc
from tools.benchmarks import _papers_cord, _papers_knockout
from tools.benchmarks._harness import table

SEEDS = range(10)
# table: the map's side, and the purities printed for relational analysis and for RTC
PURITIES = {
    "Zoo": (5, 69.08, 97.84),
    "Car": (10, 70.31, 80.17),
    "Nursery": (6, 50.47, 78.69),
    "SPECT": (4, 57.14, 81.82),
    "Post-operative": (5, 71.59, 78.21),
}
VARIANTS = [
    *(("expected", "all", m) for m in (1.1, 1.3, 1.8, 2)),
    ("energy", "all", 1.8),
    ("energy", 2, 1.3),
    ("energy", 2, 2),
]


def run():
    print(f"Labiod et al.: purity in %, median of {len(SEEDS)} seeds\n")
    columns = ["RA, paper", "RA", "RTC, paper", "RTC", "RTC, printed rule", "k-means"]
    table(["Table", "Map", "α", *columns], map(purities, PURITIES))
    print("FuzzyCentroids on MSNBC, k = 12, from the same start\n")
    columns = ["Distinct centroids", "Cost", "Largest segment"]
    table(["Distance", "Neighbours", "m", *columns], collapses())
    _papers_knockout.run()
    _papers_cord.run()


def purities(name):
    (levels, classes), (side, printed_analysis, printed_map) = uci(name), PURITIES[name]

    def median(make, X=levels):
        found = [purity(classes, make(seed).fit_predict(X)) for seed in SEEDS]
        return f"{100 * np.median(found):.2f}"

    return [
        name,
        f"{side} × {side}",
        f"{RTC(side).fit(levels).alpha_:.2f}",
        printed_analysis,
        median(lambda seed: RTC(None, max_segments=side**2, random_state=seed)),
        printed_map,
        median(lambda seed: RTC(side, random_state=seed)),
        median(lambda seed: RTC(side, rule="paper", random_state=seed)),
        median(lambda seed: KMeans(side**2, random_state=seed), one_hot(levels)),
    ]


def collapses():
    start = FuzzyCentroids(12, levels=5, n_init=1, random_state=0).fit(msnbc()).centroids_
    for distance, neighbours, m in VARIANTS:
        model = FuzzyCentroids(12, m, distance, neighbours, start, levels=5, tol=1e-4).fit(msnbc())
        same = model.geometry_.between(model.centroids_, model.centroids_) < 0.01
        distinct = len(np.unique(same.argmax(axis=1)))
        labels = same.argmax(axis=1)[model.labels_]  # centroids that coincide are one segment
        largest = np.bincount(labels).max() / len(labels)
        yield distance, neighbours, m, distinct, f"{cost(msnbc(), labels):.2f}", f"{largest:.0%}"
