"""What segments are worth to an ad server, and how still they stand."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans, MiniBatchKMeans

from cordstream import Cord
from tests.support.audiences import Audience
from tests.support.data import levels_of_views, msnbc, msnbc_views
from tools.benchmarks._harness import table

SEEDS = range(5)


def hidden_views():
    """Hide each user's last view; learn each segment's likeliest on half the users; test on the rest."""
    users, topics = msnbc_views()
    last = np.r_[users[1:] != users[:-1], True]
    kept = np.bincount(users) >= 2
    levels, hidden = levels_of_views(users[~last], topics[~last]), topics[last]
    levels, hidden = levels[kept[: len(levels)]], hidden[kept]
    floats = levels.astype(np.float32)

    def hits(labels):
        tally = np.zeros((labels.max() + 1, 17))
        np.add.at(tally, (labels[::2], hidden[::2]), 1)
        return np.mean(tally.argmax(axis=1)[labels[1::2]] == hidden[1::2]), len(set(labels))

    for name, label in {
        "cordstream, k = 12": lambda seed: Cord(12, levels=5, random_state=seed).fit_predict(
            levels
        ),
        "cordstream, auto": lambda seed: Cord("auto", levels=5, random_state=seed).fit_predict(
            levels
        ),
        "k-means": lambda seed: KMeans(12, random_state=seed).fit_predict(floats),
        "MiniBatchKMeans": lambda seed: MiniBatchKMeans(12, random_state=seed).fit_predict(floats),
        "No segments": lambda _: np.zeros(len(levels), int),
    }.items():
        shares, counts = np.transpose([hits(label(seed)) for seed in SEEDS])
        yield (
            name,
            f"{np.median(counts):.0f}",
            f"{np.median(shares):.1%}",
            f"{shares.min():.1%} to {shares.max():.1%}",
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
    moved = f"{np.mean(first != last):.0%}; {1 - overlap[old, new].sum() / len(first):.0%} if relabelled"
    yield "MiniBatchKMeans, refitted", np.count_nonzero(old != new), moved


def run():
    table(
        ["Hidden-view test", "Segments", f"Hits, median of {len(SEEDS)} seeds", "Range"],
        hidden_views(),
    )
    table(["After 20 refinements", "Ids changed", "First segments changed"], stability())
