"""The Complete Journey's purchases as clicks, split at random among files, HTTP and Kafka.

Households browse anonymously, log in, and some refuse consent. Events overlap, and workers are
killed. The stored profiles must be exactly those that a few lines of pandas give.
"""

import argparse
import random
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd

from tests.cluster.test_formats import stored
from tests.cluster.test_workers import share
from tests.support.daemons import Daemon
from tests.support.data import JOURNEY, LEVELS, public_file, scaled_levels
from tests.support.kafka import CLIENTS, Topics, assert_guarantee
from tools.trials import workshop


def make_events(households, rng):
    """Each household has two devices. One in ten refuses once, and half of those consent again."""
    table = pd.read_csv(public_file(JOURNEY), parse_dates=["ts"])
    table = table[table["user"].isin(table["user"].unique()[:households])].reset_index(drop=True)
    number = pd.factorize(table["user"])[0]
    ts = table["ts"].astype("datetime64[ms]").astype("int64")
    refusals = ts.groupby(number).median().astype("int64")[::10]
    refused_ms = pd.Series(number).map(refusals)
    events = pd.DataFrame(
        {
            "user": "login-" + table["user"].astype(str),
            "anonymous_id": [
                f"device-{n}-{k}" for n, k in zip(number, rng.integers(0, 2, len(ts)), strict=True)
            ],
            "topic": table["topic"],
            "ts": ts,
            "event_id": [f"e{n}" for n in range(len(ts))],
            "gpc": False,
        }
    )
    refusing = events.groupby(number).first().loc[refusals.index].assign(ts=refusals, gpc=True)
    refusing["event_id"] += "-refusal"
    later = ts > refused_ms
    logged_in = later | ((rng.random(len(ts)) < 0.2) & (number % 7 > 0))
    events.loc[~logged_in, "user"] = None
    return pd.concat([events[~(later & (number % 20 == 0))], refusing], ignore_index=True)


def reference(events, topics):
    """Each person's levels, and the person behind each id."""
    logins = events.dropna(subset="user").groupby("anonymous_id")["user"].first()
    person = events["anonymous_id"].map(logins).fillna(events["anonymous_id"])
    refused_ms = person.map(events["ts"][events["gpc"]].groupby(person).max()).fillna(0)
    kept = events["ts"] > refused_ms
    counts = pd.crosstab(person[kept], events["topic"][kept]).reindex(columns=topics, fill_value=0)
    levels = dict(zip(counts.index, scaled_levels(counts.to_numpy()).tolist(), strict=True))
    return levels, {*levels, *events["anonymous_id"][kept]}


def run(folder, topics, households, workers, kills):
    rng = np.random.default_rng(0)
    events = make_events(households, rng)
    names, topics.section["events"] = sorted(events["topic"].unique()), f"{topics.profiles}-clicks"
    sent = pd.concat([events, events.sample(frac=0.3, random_state=1)]).sample(
        frac=1, random_state=2
    )
    ways = dict(iter(sent.groupby(rng.choice(["fit", "produce", "http", "kafka"], len(sent)))))
    for way in ("fit", "produce"):
        (folder / way).mkdir()
        for day, rows in ways[way].groupby(ways[way]["ts"] // 86_400_000):
            rows.to_json(folder / way / f"{day}.jsonl", orient="records", lines=True)

    with ExitStack() as stack:
        sections = {"schema": {"levels": LEVELS, "topics": names}, "kafka": topics.section}
        group = [stack.enter_context(Daemon(folder / f"w{n}", **sections)) for n in range(workers)]
        replica = stack.enter_context(Daemon(folder / "replica", "serve", **sections))
        group[0].run("fit", folder / "fit")
        group[0].start().settled(300)
        [daemon.start(wait="/healthz") for daemon in (*group[1:], replica)]
        share(group)
        _send_with_kills(ways, folder, topics, group, replica, kills)
        share(group)
        replica.client.refine()
        for _ in range(4):  # a merger takes several hops
            [daemon.settled(600) for daemon in (*group, replica)]
        levels, ids = reference(events, names)
        held = {user: row for worker in group for user, row in stored(worker).items()}
        assert held == levels, [
            (u, held.get(u), levels.get(u))
            for u in {*held, *levels}
            if held.get(u) != levels.get(u)
        ][:3]
        assert stored(replica) == levels
        assert_guarantee(topics, replica.client, ids)
        [daemon.run("check") for daemon in (*group, replica)]
    counts = {way: len(rows) for way, rows in ways.items()}
    return counts | {
        "events": len(events),
        "refusals": int(events["gpc"].sum()),
        "people": len(levels),
        "ids": len(ids),
    }


def _send_with_kills(ways, folder, topics, group, replica, kills):
    rounds = kills + 1
    for nth in range(rounds):
        lines = ways["kafka"][nth::rounds].to_json(orient="records", lines=True).splitlines()
        for start in range(0, len(lines), 50_000):
            topics.produce(
                topics.section["events"], *((None, line) for line in lines[start : start + 50_000])
            )
        rows = ways["http"][nth::rounds]
        answer = replica.client.send_events(
            rows.astype(object).where(rows.notna(), None).to_dict("records")
        )
        assert answer == {"accepted": len(rows), "rejected": []}
        if nth == 0:
            replica.run("produce", folder / "produce")
        if nth < kills:
            (worker := random.Random(nth).choice(group)).kill()
            worker.start(wait="/healthz")
            time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(prog="tools/trial journey", description=__doc__)
    parser.add_argument("--kills", type=int, default=6)
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    options = parser.parse_args()
    with workshop() as (folder, broker):
        print(run(folder, Topics(broker.address, options.client), 10**6, 3, options.kills))


if __name__ == "__main__":
    main()
