"""What segments are worth to an ad server, and how still they stand."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans, MiniBatchKMeans

from cordstream import Cord
from tests.support.audiences import Audience
from tests.support.campaigns import journey_trial, msnbc_trial
from tests.support.data import levels_of_views, msnbc, msnbc_views
from tests.support.streams import journey_by_week, msnbc_in_a_window
from tools.benchmarks._harness import table

SEEDS = range(5)


def hidden_views():
    """Hide each user's last view, learn the segments' mixes on half the users, test the rest."""
    users, topics = msnbc_views()
    last = np.r_[users[1:] != users[:-1], True]
    kept = np.bincount(users) >= 2
    shown = ~(last & kept[users])
    everyone = levels_of_views(users[shown], topics[shown])
    levels, hidden = everyone[kept], topics[last][kept]

    def hits(ids, weights):
        """By the nearest segment alone, and by the two memberships with their weights."""
        for shares in (np.eye(2)[[0] * len(ids)], weights):
            mixes = np.zeros((ids.max() + 1, 17))
            np.add.at(mixes, (ids[::2], hidden[::2, None]), shares[::2])
            mixes /= np.maximum(mixes.sum(axis=1, keepdims=True), 1e-9)
            guesses = np.einsum("ij,ijt->it", shares[1::2], mixes[ids[1::2]]).argmax(axis=1)
            yield np.mean(guesses == hidden[1::2])

    def ours(k, seed, audience=everyone):
        return Cord(k, levels=5, random_state=seed).fit(audience).memberships(levels)

    def theirs(method, seed):
        squares = (
            method(12, random_state=seed).fit(everyone[::10] * 1.0).transform(levels * 1.0) ** 2
        )
        ids = np.argsort(squares, axis=1)[:, :2]
        two = np.take_along_axis(squares, ids, 1)
        return ids, two[:, ::-1] / two.sum(axis=1, keepdims=True)

    for name, segment in {
        "cordstream, k = 12": partial(ours, 12),
        "The same, fitted without one-view users": partial(ours, 12, audience=levels),
        "cordstream, auto": partial(ours, "auto"),
        "k-means, k = 12": partial(theirs, KMeans),
        "MiniBatchKMeans, k = 12": partial(theirs, MiniBatchKMeans),
        "No segments": lambda _: (np.zeros((len(levels), 2), int), np.full((len(levels), 2), 0.5)),
    }.items():
        results = np.transpose([list(hits(*segment(seed))) for seed in SEEDS])
        yield name, *(f"{np.median(r):.1%} ({r.min():.1%} to {r.max():.1%})" for r in results)


def campaign_lift():
    """Through `init` and `fit` with default settings, beside k-means on shares at the same k."""
    for name, trial in (("MSNBC", msnbc_trial()), ("Journey", journey_trial())):
        results = []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                found = trial.fit(Path(folder), "--seed", seed)
            k = found["segment_1"].nunique()
            results.append((k, trial.lift_of(found), trial.lift_of_k_means(k, seed)))
        ks, *lifts = np.transpose(results)
        spans = (f"{np.median(r):.2f} ({r.min():.2f} to {r.max():.2f})" for r in lifts)
        yield name, f"{np.median(ks):.0f}", *spans


def streams():
    """The share of stored users whom a refinement moves, after the stream's first quarter."""
    for name, stream in (
        ("Journey, by week", journey_by_week),
        ("MSNBC, in a window", msnbc_in_a_window),
    ):
        audiences, moves = zip(*map(stream, SEEDS), strict=True)
        published = np.count_nonzero(moves, axis=1).max()
        segments = np.median([len(audience.model.ids) for audience in audiences])
        median = np.median(moves, axis=1).max()
        yield (
            name,
            f"{segments:.0f}",
            f"{published} of {len(moves[0])}",
            f"{median:.1%}",
            f"{np.max(moves):.1%}",
        )


def stability():
    """A window of 200,000 users moves on by a tenth, twenty times, with a restart in the middle."""
    levels = np.random.default_rng(0).permutation(msnbc())
    windows = [levels[20_000 * n :][:200_000] for n in range(21)]
    for segments in (12, "auto"):
        (audience := Audience(windows[0], segments=segments)).refine()
        ids, before = set(audience.model.ids), audience.firsts(levels)
        for n, window in enumerate(windows[1:]):
            audience.remove(np.arange(200_000) < 20_000)
            audience.add(window[-20_000:])
            if n == 10:
                audience.restart()
            audience.refine()
        changed = len(ids ^ set(audience.model.ids))
        yield (
            f"cordstream, {segments}",
            changed,
            f"{np.mean(audience.firsts(levels) != before):.2%}",
        )
    floats = levels.astype(np.float32)
    first, last = (
        MiniBatchKMeans(12, random_state=0).fit(windows[n].astype(np.float32)).predict(floats)
        for n in (0, 20)
    )
    overlap = np.bincount(first * 12 + last, minlength=144).reshape(12, 12)
    old, new = linear_sum_assignment(-overlap)
    relabelled = 1 - overlap[old, new].sum() / len(first)
    moved = f"{np.mean(first != last):.0%}; {relabelled:.0%} if relabelled"
    yield "MiniBatchKMeans, refitted", np.count_nonzero(old != new), moved


def run():
    table(
        ["Campaign lift, median of 5 seeds", "Segments", "Ours", "k-means on shares"],
        campaign_lift(),
    )
    table(
        ["Worst of 5 seeds", "Segments", "Refinements that moved anyone", "Median move", "Largest"],
        streams(),
    )
    table(
        ["Hits, median of 5 seeds", "By the first segment", "By both, weighted"],
        hidden_views(),
    )
    table(["After 20 refinements", "Ids changed", "First segments changed"], stability())
