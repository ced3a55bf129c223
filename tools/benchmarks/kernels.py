"""The algorithms through the Python classes, on one thread. Each side gets its favourite dtype."""

import os
import tracemalloc
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import betulars
import numpy as np
import skfuzzy
from betula_cluster import Betula
from sklearn.cluster import MiniBatchKMeans

from cordstream import CFTree, Cord, FuzzyCentroids
from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.ncsom import grid_offsets
from tests.support.data import cost, msnbc, planted, points_of
from tools.benchmarks._harness import medians, rate, table
from tools.benchmarks._workloads import sparse
from tools.benchmarks.quality import SIDE, minisom_map, our_map

K, ENTRIES = 12, 4096


def row(job, peer, rows, ours, theirs, quality="", rounds=5):
    mine, other = medians(ours, theirs, rounds=rounds)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (
        job,
        rate(rows, mine),
        peer,
        rate(rows, other),
        f"{other / mine:.2f}x",
        f"{peak / 2**20:.0f}",
        quality,
    )


def on_two(job):
    return patch.dict(os.environ, OMP_NUM_THREADS="2")(job)


def betula():
    return Betula(K, method="kmeans", feature="spherical", max_leaves=ENTRIES)


def sampled_kmeans(floats):
    """Its time per step grows with all the rows, so it is far faster on a sample, and as good."""
    return MiniBatchKMeans(K, random_state=0).fit(floats[:: max(1, len(floats) // 50_000)])


def absorb(name, levels, with_betulars=False):
    floats = levels.astype(np.float32)

    def ours():
        return CFTree(levels=5, max_entries=ENTRIES).partial_fit(levels)

    entries = f"{ours().n_entries_:,} entries"
    yield row(
        f"Absorb, {name}",
        "betula-cluster",
        len(levels),
        ours,
        lambda: betula().partial_fit(floats),
        entries,
        3,
    )
    if with_betulars:
        doubles = levels.astype(np.float64)
        yield row(
            f"Absorb, {name}",
            "betulars",
            len(levels),
            ours,
            lambda: betulars.Betula(doubles, maxleaves=ENTRIES),
            entries,
            3,
        )


def fit_and_label(name, levels):
    floats = levels.astype(np.float32)

    def ours():
        return Cord(K, levels=5, max_entries=ENTRIES, random_state=0).fit_predict(levels)

    for peer, theirs in {
        "betula-cluster": lambda: betula().fit_predict(floats),
        "MiniBatchKMeans": lambda: sampled_kmeans(floats).predict(floats),
    }.items():
        costs = f"cost {cost(levels, ours()):.3f} / {cost(levels, np.asarray(theirs())):.3f}"
        yield row(f"Fit and label, {name}", peer, len(levels), ours, theirs, costs, 3)
    if len(levels) > 1000:
        yield row(
            f"Fit and label, {name}, 2 threads", "ours on one", len(levels), on_two(ours), ours
        )


def memberships(name, levels):
    floats, model = levels.astype(np.float32), Cord(K, levels=5, random_state=0).fit(levels)
    peer = sampled_kmeans(floats)

    def top_two():
        distances = peer.transform(floats)
        two = np.argpartition(distances, 1)[:, :2]
        near, far = np.take_along_axis(distances, two, 1).T ** 2
        return two, far / (near + far)

    job, ours = f"Two memberships, {name}", lambda: model.memberships(levels)
    yield row(job, "MiniBatchKMeans, top two", len(levels), ours, top_two)
    yield row(f"{job}, 2 threads", "ours on one", len(levels), on_two(ours), ours)
    yield row(job, "its hard `predict`", len(levels), ours, lambda: peer.predict(floats))


def fuzzy(levels, iterations=10):
    start = FuzzyCentroids(K, levels=5, random_state=0).fit(levels[:2000]).centroids_
    columns = levels.T.astype(np.float64)
    return row(
        "FuzzyCentroids, per row and iteration",
        "scikit-fuzzy",
        len(levels) * iterations,
        lambda: fuzzy_centroids.refine(
            points_of(levels), start, max_iterations=iterations, tolerance=0
        ),
        lambda: skfuzzy.cmeans(columns, K, 1.3, 0, iterations, seed=0),
        "every row, no summary",
        3,
    )


def maps():
    profiles, counts = np.unique(msnbc(), axis=0, return_counts=True)

    def errors(vectors, two):
        distances = np.abs(profiles - vectors[two[:, 0]].astype(int)).sum(axis=1)
        apart = grid_offsets(SIDE).max(axis=2)[two[:, 0], two[:, 1]] > 1
        return "{:.2f}, {:.2f}".format(*np.average([distances, apart], 1, counts))

    ours = partial(our_map, seed=0, rule="default")
    peers = {"MiniSom": partial(minisom_map, seed=0, sigma=2)}
    for peer, theirs in (
        peers | ({"Somoclu": somoclu_map} if find_spec("somoclu") else {})
    ).items():
        quality = f"errors {errors(*ours(profiles))} / {errors(*theirs(profiles))}"
        jobs = (partial(train, profiles[:1]) for train in (ours, theirs))
        yield row("NCSOM, MSNBC", peer, len(msnbc()), *jobs, quality, 3)


def somoclu_map(profiles):
    from somoclu import Somoclu

    drawn = msnbc()[np.random.default_rng(0).choice(len(msnbc()), 100_000)].astype(np.float32)
    som = Somoclu(SIDE, SIDE, initialization="pca")
    som.train(drawn, epochs=10, radiusN=1.5)
    weights = som.codebook.reshape(SIDE * SIDE, -1)
    distances = (weights**2).sum(axis=1) - 2 * profiles @ weights.T
    return np.rint(weights), np.argsort(distances, axis=1)[:, :2]


def rows():
    dense, wide = planted(1_000_000, 50, K, seed=7)[0], sparse(300_000, 200)
    yield from absorb("MSNBC", msnbc(), with_betulars=True)
    yield from absorb("50 dense topics", dense)
    yield from absorb("200 sparse topics", wide)
    yield from fit_and_label("MSNBC", msnbc())
    yield from fit_and_label("50 dense topics", dense)
    yield from fit_and_label("1,000 users", sparse(1000, 10))
    yield from memberships("MSNBC", msnbc())
    yield from memberships("200 sparse topics", wide)
    yield fuzzy(msnbc()[:200_000])
    yield from maps()


def run():
    table(["Job", "Ours", "Peer", "Theirs", "Ratio", "Our MiB", "Quality"], rows())
