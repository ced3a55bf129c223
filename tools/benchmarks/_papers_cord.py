"""Hoebel and Kreuzer's experiments: the radius, linear time, and the MSNBC run."""

from functools import partial

import numpy as np

from cordstream import NCSOM, CFTree, Cord
from cordstream.algorithms import fuzzy_centroids
from tests.support.data import cost, msnbc, points_of
from tools.benchmarks._harness import medians, table

LEFT_OUT = [8, 12, 16]  # msn-news, msn-sports and travel: the paper uses the other 14 topics
ITERATIONS = 20


def run():
    print("Hoebel and Kreuzer: the radius on uniform records of 10 topics, in 1,000 entries\n")
    table(
        ["Records", "Rule", "Enlargements, paper", "Radii", "Entries at the end"],
        (radii(records, rule) for records in (10_000, 20_000) for rule in ("paper", "default")),
    )
    print(f"{ITERATIONS} iterations of FuzzyCentroids on uniform records, k = 12\n")
    by_records = [(1000, 10), (2000, 10), (3000, 10), (105_691, 10, "about 2 s")]
    by_topics = [(1000, 15), (1000, 20), (1000, 100, "150 ms")]
    table(
        ["Records", "Topics", "Paper, to the end", "Time", "ns per value and iteration"],
        (timing(*case) for case in by_records + by_topics),
    )
    print("MSNBC on the paper's 14 topics, from ranks in memory\n")
    table(["Run", "Paper, from a database", "Time", "Result"], msnbc_runs())


def uniform(records, topics):
    return np.random.default_rng(0).integers(0, 5, (records, topics), np.uint8)


def radii(records, rule):
    tree = CFTree(1000, levels=5, rule=rule).fit(uniform(records, 10))
    printed = 5 if records == 20_000 else ""
    return [f"{records:,}", rule, printed, ", ".join(map(str, tree.radii_)), tree.n_entries_]


def timing(records, topics, printed=""):
    points = points_of(uniform(records, topics))
    start = points.centroids(points.shares(np.arange(12)))
    iterate = partial(fuzzy_centroids.refine, max_iterations=ITERATIONS, tolerance=-1)
    (seconds,) = medians(lambda: iterate(points, start))
    each = 1e9 * seconds / (records * topics * ITERATIONS)
    return [f"{records:,}", topics, printed, f"{1e3 * seconds:.1f} ms", f"{each:.1f}"]


def msnbc_runs():
    levels = np.ascontiguousarray(np.delete(msnbc(), LEFT_OUT, axis=1))
    cord, som = Cord(12, levels=5, random_state=0), NCSOM(levels=5, random_state=0)
    seconds = medians(lambda: cord.fit(levels), lambda: som.fit(levels), rounds=3)
    segments = f"cost {cost(levels, cord.labels_):.3f}, radius {cord.summary_.tree.radius}"
    yield "CF-tree and FuzzyCentroids", "3,300 s", f"{seconds[0]:.2f} s", segments
    vectors = f"{len(np.unique(som.reference_vectors_, axis=0))} distinct vectors of 144"
    yield "CF-tree and NCSOM", "3,400 s", f"{seconds[1]:.2f} s", vectors
