"""Public and generated data for tests and benchmarks."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.points import Points
from cordstream.schema.topics import UNKNOWN, Schema

ROOT = Path(__file__).parents[2]
LEVELS = ["no", "little", "medium", "high", "absolute"]
MSNBC = "msnbc990928.seq.gz"
JOURNEY = "journey-purchases.csv.gz"


def missing(what):
    """Skip for want of something; under CI, fail."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)


def public_file(name):
    path = Path(os.environ.get("CORDSTREAM_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        missing(f"{name} is not in {path.parent}; set CORDSTREAM_DATA to the public data")
    return path


@cache
def msnbc_views():
    """Each page view's user and topic, in order. Written apart from the product's own reader."""
    lines = gzip.decompress(public_file(MSNBC).read_bytes()).splitlines()[7:]
    users = np.repeat(np.arange(len(lines)), [len(line.split()) for line in lines])
    return users, np.array(b" ".join(lines).split(), int) - 1


def counts_of_views(users, topics):
    width = topics.max() + 1
    return np.bincount(users * width + topics, minlength=(users.max() + 1) * width).reshape(
        -1, width
    )


def levels_of_views(users, topics):
    """From plain counts, as in the MSNBC profiles."""
    return np.digitize(counts_of_views(users, topics), [1, 2, 4, 8]).astype(np.uint8)


def scaled_levels(counts):
    """The default rule for clicks, in whole numbers: at most 32 views, rounded half up."""
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 32)
    return np.digitize((64 * counts + totals) // (2 * totals), [1, 2, 4, 8]).astype(np.uint8)


@cache
def journey():
    """Each purchase's household, category and day of the year, all numbered from 0."""
    table = pd.read_csv(public_file(JOURNEY), parse_dates=["ts"])
    users, topics = (pd.factorize(table[name], sort=True)[0] for name in ("user", "topic"))
    return users, topics, (table["ts"] - pd.Timestamp("2017-01-01")).dt.days.to_numpy()


@cache
def msnbc():
    return levels_of_views(*msnbc_views())


def schema_of(topics, levels=LEVELS):
    return Schema.uniform([f"t{t}" for t in range(topics)], levels)


def planted(users, topics, groups, seed=0, noise=0.35, imbalance=1, unknown=0.0):
    """Profiles around random modes, each level a step off with odds `noise`; and their groups."""
    rng = np.random.default_rng(seed)
    modes = rng.integers(0, 5, (groups, topics), np.int8)
    shares = np.geomspace(1, imbalance, groups)
    labels = rng.choice(groups, users, p=shares / shares.sum())
    draw = rng.random((users, topics), np.float32)
    steps = (draw > 1 - noise / 2).astype(np.int8) - (draw < noise / 2)
    levels = np.clip(modes[labels] + steps, 0, 4).astype(np.uint8)
    if unknown:
        levels[rng.random(levels.shape) < unknown] = UNKNOWN
    return levels, labels


def sparse_audiences(users, topics, seed=0, touched=1.0, noise=0):
    """100 audiences of 12 topics each, and users who read a share of theirs and `noise` others."""
    rng, rows = np.random.default_rng(seed), np.arange(users)[:, None]
    own = np.array([rng.choice(topics, 12, replace=False) for _ in range(100)])
    levels, labels = np.zeros((users, topics), np.uint8), rng.integers(0, 100, users)
    levels[rows, rng.integers(0, topics, (users, noise))] = 1
    levels[rows, own[labels]] = rng.integers(1, 5, (users, 12)) * (
        rng.random((users, 12)) < touched
    )
    return levels, labels


def cost(levels, labels, top=4):
    """The mean ranked probability score of complete profiles against their group's histograms."""
    total, sizes = 0.0, np.bincount(labels)
    for column in levels.T:
        for level in range(top):
            below = np.bincount(labels, column <= level, len(sizes))
            total += (below * (1 - below / np.maximum(sizes, 1))).sum()
    return total / len(levels)


def points_of(levels, weights=None):
    return Points.from_profiles(Geometry(schema_of(levels.shape[1])), levels, weights)
