"""Updates, erasures, drift and lookups for half an hour. Memory and disk must stay flat."""

import argparse
import threading
import time

import numpy as np

from tests.support.daemons import Daemon, schema_section
from tests.support.data import planted
from tests.support.kafka import Topics
from tests.support.load import Load
from tools.benchmarks._processes import anonymous_bytes, family
from tools.trials import workshop


def look_up(daemon, users, stopping, counts):
    rng = np.random.default_rng(0)
    while not stopping.wait(0.01):
        daemon.client.lookup(users[rng.integers(len(users))])
        daemon.client.lookup_many([users[n] for n in rng.integers(len(users), size=20)])
        counts.append(21)


def measure(daemon):
    processes = family(daemon.process.pid)
    return (
        anonymous_bytes(daemon.process.pid) / 2**20,
        sum(process.num_fds() for process in processes),
        sum(path.stat().st_size for path in daemon.state.iterdir()) / 2**20,
    )


def main():
    parser = argparse.ArgumentParser(prog="tools/trial soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = 60 * parser.parse_args().minutes
    with workshop() as (folder, broker):
        topics, sections = Topics(broker.address), {"model": {"refine_every": "20s"}}
        with Daemon(
            folder / "daemon", kafka=topics.section, schema=schema_section(10), **sections
        ) as daemon:
            daemon.start()
            (load := Load(topics, users=200_000, rate=3000)).fill()
            daemon.client.refine()
            stopping, counts, samples = threading.Event(), [], []
            reader = threading.Thread(
                target=look_up, args=(daemon, load.users, stopping, counts), daemon=True
            )
            load.start(), reader.start()
            began = time.monotonic()
            while (elapsed := time.monotonic() - began) < seconds:
                # Every three minutes, one of the five audiences gives way to a new one.
                first = int(elapsed // 180)
                load.pool = np.vstack(
                    [planted(5000, 10, 1, seed)[0] for seed in range(first, first + 5)]
                )
                samples.append(measure(daemon))
                time.sleep(5)
            assert reader.is_alive(), "a lookup failed"
            stopping.set(), load.stop(), daemon.run("admin", "pin")
            users = load.verify([daemon])
            report(daemon, samples)
            print(f"\n{load.sent:,} records, {sum(counts):,} lookups, {users:,} users verified")


def report(daemon, samples):
    sixths = [part.max(axis=0) for part in np.array_split(np.array(samples), 6)]
    print("| Peak in each sixth | 1 | 2 | 3 | 4 | 5 | 6 |\n" + "|---" * 7 + "|")
    for name, peaks in zip(
        ("Memory, MiB", "File handles", "Disk, MiB"), np.transpose(sixths), strict=True
    ):
        print(f"| {name} | " + " | ".join(f"{peak:.0f}" for peak in peaks) + " |")
    for series in (
        "model_version",
        "tree_rebuilds_total",
        "tree_renewals_total",
        'faults_total{part="kafka"}',
    ):
        print(f"{series}: {daemon.metric(series):.0f}")
    assert (np.max(sixths[4:], axis=0) <= 1.1 * np.max(sixths[1:3], axis=0)).all(), (
        "something grows"
    )


if __name__ == "__main__":
    main()
