"""The cost of more workers, and restoring from Kafka."""

import shutil
import signal
import time
from contextlib import ExitStack

import numpy as np

from tests.support.daemons import Daemon, until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import table
from tools.benchmarks._processes import cpu_seconds
from tools.benchmarks._workloads import Feed, half_updates, seeded_daemon
from tools.trials import workshop

USERS = 1_000_000


def cpu_per_profile(folder, address, size, **producer):
    (topics := Topics(address, partitions=6, session_timeout="30s")).create_input(6)
    with ExitStack() as stack:
        first = stack.enter_context(
            seeded_daemon(folder / topics.profiles, topics, msnbc())
        ).start()
        sections = {name: keys for name, keys in first.sections.items() if name != "http"}
        workers = [
            first,
            *(
                stack.enter_context(Daemon(folder / f"{topics.profiles}-{n}", **sections))
                for n in range(1, size)
            ),
        ]
        [worker.start() for worker in workers[1:]]
        until(lambda: all(len(worker.client.status()["homes"]) == 6 // size for worker in workers))
        (feed := Feed(topics, msnbc(), **producer)).send(np.arange(50_000))  # loads the kernels
        [worker.settled() for worker in workers]
        [
            worker.process.send_signal(signal.SIGSTOP) for worker in workers
        ]  # while the input piles up
        before = sum(cpu_seconds(worker.process.pid) for worker in workers)
        feed.send(half_updates(50_000, 2 * USERS))
        [worker.process.send_signal(signal.SIGCONT) for worker in workers]
        [worker.settled() for worker in workers * 2]
        return (sum(cpu_seconds(worker.process.pid) for worker in workers) - before) / (2 * USERS)


def run():
    with workshop() as (folder, broker):
        groups = {
            "1 worker": (1, {}),
            "3 workers": (3, {}),
            "3 workers, partitioned by CRC32": (3, {"partitioner": "consistent_random"}),
        }
        runs = [
            [
                cpu_per_profile(folder, broker.address, size, **sent)
                for size, sent in groups.values()
            ]
            for _ in range(3)
        ]
        costs = list(zip(groups, np.median(runs, axis=0), strict=True))
        table(
            ["", "CPU per profile", "Ratio"],
            ((n, f"{1e6 * c:.2f} µs", f"{c / costs[0][1]:.2f}") for n, c in costs),
        )
        (topics := Topics(broker.address)).create_input()
        Feed(topics, msnbc()).send(half_updates(0, 2 * USERS))
        with seeded_daemon(folder / "worker", topics, msnbc()).start() as worker:
            worker.settled(), worker.stop(), shutil.rmtree(worker.state)
            began = time.monotonic()
            assert worker.start().settled()["users"] == USERS
            print(f"Restoring {USERS:,} users on an empty disk: {time.monotonic() - began:.1f} s\n")
