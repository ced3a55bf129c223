"""Agreement with known classes, knockout, tiers and the map, beside their peers."""

import numpy as np
import skfuzzy
from kmodes.kmodes import KModes
from minisom import MiniSom
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, davies_bouldin_score

from cordstream import NCSOM, Cord, OrdinalTiers
from cordstream.algorithms.ncsom import grid_offsets
from cordstream.schema.topics import UNKNOWN
from tests.estimators.uci import one_hot, uci
from tests.support.data import msnbc
from tools.benchmarks._harness import table

SEEDS = range(10)
MAP_SEEDS = range(5)
SIDE = 12


def run():
    print(f"Median ARI of {len(SEEDS)} seeds, with k the number of classes\n")
    table(
        ["Table", "Unknown", "Cord", "k-means", "k-means, one-hot", "kmodes", "scikit-fuzzy"],
        (agreement(name, share) for name in ("Wisconsin", "Soybean", "Zoo") for share in (0, 0.2)),
    )
    print("Knockout on MSNBC, 12 segments\n")
    table(
        ["Users", "Core", "Davies–Bouldin", "scikit-learn's Davies–Bouldin", "Core, printed rule"],
        map(knockout, (20_000, len(msnbc()))),
    )
    print("Tiers on MSNBC\n")
    table(["Rule", "Share of users in each tier"], map(tiers, ("default", "paper")))
    print(f"Maps of MSNBC, {SIDE} × {SIDE}, median of {len(MAP_SEEDS)} seeds\n")
    table(["Map", "Distinct vectors", "Quantisation error", "Topographic error"], maps())


def agreement(name, share):
    scores = []
    for seed in SEEDS:
        data = uci(name).hiding(share, seed)
        found = clusterings(data.levels, data.classes, seed)
        scores.append([adjusted_rand_score(data.labels, labels) for labels in found])
    return [name, f"{share:.0%}", *(f"{score:.3f}" for score in np.median(scores, axis=0))]


def clusterings(levels, k, seed):
    """The peers take no unknowns, so they get each column's mean, or its mode."""
    unknown = levels == UNKNOWN
    means = np.where(unknown, levels.mean(axis=0, where=~unknown), levels)
    modes = np.where(unknown, [np.bincount(c[c != UNKNOWN]).argmax() for c in levels.T], levels)
    yield Cord(k, random_state=seed).fit_predict(levels)
    for coded in (means, one_hot(levels)):
        yield KMeans(k, n_init=20, random_state=seed).fit_predict(coded)
    fits = [
        KModes(k, init=init, n_init=5, random_state=seed).fit(modes) for init in ("Cao", "Huang")
    ]
    yield min(fits, key=lambda fit: fit.cost_).labels_
    runs = [skfuzzy.cmeans(means.T, k, 2, 1e-5, 300, seed=5 * seed + n) for n in range(5)]
    yield min(runs, key=lambda found: found[4][-1])[1].argmax(axis=0)


def knockout(users):
    levels = msnbc()[np.sort(np.random.default_rng(0).choice(len(msnbc()), users, replace=False))]
    model = Cord(12, levels=5, random_state=0).fit(levels)
    found, core = model.evaluate(levels), model.is_core(levels)
    steps = (levels[:, :, None] > np.arange(4)).reshape(users, -1).astype(np.float32)
    before = davies_bouldin_score(steps, model.labels_)
    after = davies_bouldin_score(steps[core], model.labels_[core])
    return [
        f"{users:,}",
        f"{core.mean():.1%}",
        f"{found.before.davies_bouldin:.2f} → {found.after.davies_bouldin:.2f}",
        f"{before:.2f} → {after:.2f}",
        f"{model.is_core(levels, rule='paper').mean():.1%}",
    ]


def tiers(rule):
    labels = OrdinalTiers(levels=5, rule=rule).fit_predict(msnbc())
    return [rule, ", ".join(f"{share:.1%}" for share in np.bincount(labels, None, 5) / len(labels))]


def maps():
    profiles, counts = np.unique(msnbc().view("V17"), return_counts=True)
    profiles = profiles.view(np.uint8).reshape(-1, 17)
    apart = grid_offsets(SIDE).max(axis=2) > 1

    def row(name, train, *settings):
        errors = []
        for seed in MAP_SEEDS:
            vectors, two = train(profiles, seed, *settings)
            distances = np.abs(profiles - vectors[two[:, 0]].astype(int)).sum(axis=1)
            means = np.average([distances, apart[two[:, 0], two[:, 1]]], 1, counts)
            errors.append([len(np.unique(vectors, axis=0)), *means])
        distinct, quantisation, topographic = np.median(errors, axis=0)
        return [name, int(distinct), f"{quantisation:.3f}", f"{topographic:.3f}"]

    yield row("NCSOM", our_map, "default")
    yield row("NCSOM, printed rule", our_map, "paper")
    for sigma in (1, 1.5, 2, 3):
        yield row(f"MiniSom, σ = {sigma}", minisom_map, sigma)


def our_map(profiles, seed, rule):
    """The reference vectors, and each profile's two nearest neurons."""
    som = NCSOM(SIDE, levels=5, rule=rule, random_state=seed).fit(msnbc())
    return som.reference_vectors_, som.memberships(profiles)[0]


def minisom_map(profiles, seed, sigma):
    drawn = msnbc()[np.random.default_rng(seed).choice(len(msnbc()), 100_000)].astype(float)
    som = MiniSom(SIDE, SIDE, 17, sigma=sigma, random_seed=seed)
    som.pca_weights_init(drawn)
    som.train(drawn, len(drawn))
    weights = som.get_weights().reshape(SIDE * SIDE, -1)
    distances = (weights**2).sum(axis=1) - 2 * profiles @ weights.T
    return np.rint(weights), np.argsort(distances, axis=1)[:, :2]
