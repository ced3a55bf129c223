"""What audiences cost a stream and its lookups, and how soon a brief is answered."""

import shutil
import statistics
import time

import numpy as np

from tests.support.daemons import until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import Feed, half_updates, ids_of, seeded_daemon
from tools.benchmarks.lookups import wrk
from tools.benchmarks.pipeline import consumption
from tools.trials import workshop

PROFILES, LARGE = 2_000_000, 10_000_000


def users(count):
    return [user.decode() for user in ids_of(np.arange(count))]


def define(client, count):
    """Nine in ten are rules of three parts, and the rest are lookalikes."""
    rng = np.random.default_rng(0)
    for n in range(count):
        a, b, c = rng.choice(17, 3, replace=False)
        if n % 10:
            rule = f"x{a} >= {rng.integers(1, 3)} and (x{b} > 0 or not segment({1 + c % 12}))"
            client.put_audience(f"audience-{n}", rule)
        else:
            client.put_audience(f"audience-{n}", seeds=users(200 + n), reach=0.05)


def prepared(folder, address, count):
    """A state with 20,000 users and so many audiences, which has yet to meet Kafka."""
    daemon = seeded_daemon(folder / f"prepared-{count}", Topics(address), msnbc())
    daemon.sections.pop("kafka")
    daemon.configure(model={"min_segment_users": 1})
    with daemon.start():
        rows = zip(users(20_000), msnbc()[:20_000].tolist(), strict=True)
        daemon.client.send({"user": user, "levels": levels} for user, levels in rows)
        define(daemon.client, count)
        daemon.stop()
    return daemon.state


def rates(folder, source, state):
    topics = Topics(source.section["bootstrap"], profiles=source.profiles)
    with seeded_daemon(folder / topics.section["group"], topics, msnbc()) as daemon:
        shutil.rmtree(daemon.state), shutil.copytree(state, daemon.state)
        daemon.start(wait=None)
        group = topics.section["bootstrap"], topics.section["group"]
        ingest, peak = consumption(*group, PROFILES, daemon.process.pid)
        daemon.settled()
        lookups = statistics.median(
            wrk(folder, daemon.url, users(50_000), seconds=2)[0] for _ in range(3)
        )
        each = np.mean(
            [len(one.get("audiences", ())) for one in daemon.client.lookup_many(users(2000))]
        )
    shutil.rmtree(daemon.state)
    return ingest, lookups, peak, each


def cost_rows(folder, address):
    (source := Topics(address)).create_input()
    Feed(source, msnbc()).send(half_updates(0, PROFILES))
    states = {count: prepared(folder, address, count) for count in (0, 100, 1000)}
    runs = [[rates(folder, source, states[count]) for count in (0, 100)] for _ in range(3)]
    found = [*np.median(runs, axis=0), rates(folder, source, states[1000])]
    for count, (ingest, lookups, peak, each) in zip(states, found, strict=True):
        shares = (
            f"{rate(own, 1)}, {own / none:.0%}"
            for own, none in zip((ingest, lookups), found[0], strict=False)
        )
        yield f"{count:,}", f"{each:.1f}", *shares, f"{peak / 2**20:.0f} MiB"


def timed(call):
    began = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - began)


def delay_rows(folder, address):
    with seeded_daemon(folder / "large", topics := Topics(address), msnbc()) as daemon:
        client = daemon.start().client
        Feed(topics, msnbc()).send(np.arange(LARGE))
        assert daemon.settled(900)["users"] == LARGE
        rules = [f"x{t} > 0 and (x{t + 1} >= 2 or segment(3))" for t in range(11)]
        first, *later = (timed(lambda rule=rule: client.estimate(rule)) for rule in rules)
        yield "An estimate", f"{first:.0f} ms", f"{statistics.median(later):.0f} ms"

        def lookalike(n):
            client.put_audience(id := f"alike-{n}", seeds=seeds[n::3], reach=0.2)
            until(lambda: any(id in one["audiences"] for one in client.lookup_many(seeds[:100])))

        seeds = users(30_000)
        first, *later = (timed(lambda n=n: lookalike(n)) for n in range(3))
        yield (
            "A lookalike of 10,000 seeds, until it is in lookups",
            f"{first:.0f} ms",
            f"{max(later):.0f} ms",
        )
        yield (
            "Until all three are counted, and published for everyone",
            f"{timed(lambda: daemon.settled(900)) / 1000:.0f} s",
            "",
        )


def run():
    with workshop() as (folder, broker):
        header = [
            "Audiences",
            "For each user",
            "Profiles a second",
            "Lookups a second",
            "Peak memory",
        ]
        table(header, cost_rows(folder, broker.address))
        table(
            ["With 10 million users", "The first", "Later ones"], delay_rows(folder, broker.address)
        )
