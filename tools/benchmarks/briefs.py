"""How good lookalikes and the ranking of campaigns are, on public data."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cordstream.audiences.lookalikes import fit_lookalike
from cordstream.model.snapshot import Sample
from tests.support.campaigns import msnbc_trial
from tests.support.daemons import Daemon, cordstream
from tests.support.data import (
    JOURNEY,
    counts_of_views,
    journey,
    public_file,
    scaled_levels,
    schema_of,
)
from tests.support.lookalikes import TASKS, aucs, msnbc_task
from tools.benchmarks._harness import table


def lookalike_rows():
    for topic in TASKS:
        X, wanted = msnbc_task(topic)
        volume = roc_auc_score(wanted, X.sum(axis=1))
        found = np.mean([aucs(X, wanted, seed) for seed in range(3)], axis=0)
        yield f"MSNBC, {topic}", *(f"{auc:.3f}" for auc in (*found, volume)), ""
    households = np.unique(pd.read_csv(public_file(JOURNEY))["user"])
    wanted = np.isin(
        households, pd.read_csv(public_file("journey-redemptions.csv"))["household_id"]
    )
    counts = counts_of_views(*journey()[:2])
    X, volume = scaled_levels(counts), roc_auc_score(wanted, counts.sum(axis=1))
    found = np.mean([aucs(X, wanted, seed) for seed in range(5)], axis=0)
    everyone = Sample(X, counts.sum(axis=1))  # as in the daemon, which knows how much each read
    seeds = Sample(X[wanted], everyone.scaled_from[wanted])
    warning = fit_lookalike(schema_of(X.shape[1]), seeds, everyone, 0.1, wanted.sum())[1].warning
    yield "Journey, redemptions", *(f"{auc:.3f}" for auc in (*found, volume)), warning or ""


def ranking_row(folder, *options):
    """Each topic is a campaign. Even users are shown all, and click on that of their last view."""
    trial = msnbc_trial()
    segments = trial.fit(folder, *options)["segment_1"].nunique()
    clicked = np.where(trial.later.any(axis=1), trial.later.argmax(axis=1), -1)
    users = np.flatnonzero(clicked >= 0)
    even, odd, campaigns = users[::2], users[1::2], np.arange(trial.later.shape[1])
    shown = {"user": even.repeat(len(campaigns)), "campaign": np.tile(campaigns, len(even))}
    clicks = {"user": even, "campaign": clicked[even], "kind": "click"}
    outcomes = pd.concat(map(pd.DataFrame, [shown | {"kind": "impression"}, clicks]))
    outcomes.to_csv(folder / "outcomes.csv", index=False)
    cordstream("campaigns", "add", "outcomes.csv", cwd=folder)
    with Daemon(folder / "daemon") as daemon:
        (folder / "cordstream-state").rename(daemon.state)
        client, names = daemon.start().client, list(map(str, campaigns))
        chosen = [int(client.rank(str(user), names)[0]["id"]) for user in odd[:50_000]]
    ours, best = (
        np.mean(chosen == clicked[odd[:50_000]]),
        np.bincount(clicked[odd[:50_000]]).max() / 50_000,
    )
    return (
        " ".join(options) or "default",
        segments,
        f"{ours:.1%}",
        f"{best:.1%}",
        f"{ours / best:.2f}x",
    )


def run():
    header = ["AUC", "Ours", "Logistic regression", "The same on cumulative codes", "Volume alone"]
    table([*header, "Our warning"], lookalike_rows())
    with tempfile.TemporaryDirectory() as folder:
        header = ["Fit", "Segments", "Clicks with `/v1/rank`", "With the best campaign", "Ratio"]
        table(header, [ranking_row(Path(folder))])
