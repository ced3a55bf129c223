"""Delays at half load, the cost of more workers, and restoring from Kafka."""

import shutil
import signal
import time
from contextlib import ExitStack
from itertools import count

import confluent_kafka
import msgpack
import numpy as np
from kafka.partitioner import murmur2

from tests.support.daemons import Daemon, until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._processes import cpu_seconds
from tools.benchmarks._workloads import Feed, half_updates, seeded_daemon, steady_load
from tools.trials import workshop

USERS, PROBES = 1_000_000, 1000
LOADS = (14_000, 140_000)  # the second is about half of what `pipeline` measures


def home_of(user):
    return (murmur2(user.encode()) & 0x7FFFFFFF) % 4


def delays(topics, per_second, seen, erasures=False):
    """Send probes on a schedule, come or not. `seen(waiting)` says which have come."""
    load = steady_load(topics, per_second, USERS, erasures)
    producer, waiting, found = topics.producer(**{"linger.ms": 0}), {}, []
    users = (u for u in map(f"probe-{time.time_ns()}-{{}}".format, count()) if home_of(u) == 0)
    due, sent = time.monotonic() + 6, 0
    while len(found) < PROBES:
        if time.monotonic() >= due and sent < PROBES:
            user, due, sent = next(users), due + 0.023, sent + 1
            waiting[user] = time.monotonic()
            producer.produce(topics.profiles, msgpack.packb({"levels": {"x0": 1}}), user)
        found += [time.monotonic() - waiting.pop(user) for user in seen(waiting)]
    load.close()
    return rate(per_second, 1), *(
        f"{1000 * value:.0f} ms" for value in np.percentile(found, [50, 99])
    )


def on_topic(topics):
    """Probes all go to one partition, so that watching for them takes little of the machine."""
    options = {
        "bootstrap.servers": topics.section["bootstrap"],
        "group.id": "probe",
        "fetch.wait.max.ms": 10,
    }
    consumer = confluent_kafka.Consumer(options | {"fetch.queue.backoff.ms": 1})
    consumer.assign(
        [confluent_kafka.TopicPartition(topics.memberships, 0, confluent_kafka.OFFSET_END)]
    )

    def seen(waiting):
        keys = set(map(confluent_kafka.Message.key, consumer.consume(20_000, 0.002)))
        return [user for user in waiting if user.encode() in keys]

    return seen


def on_replica(replica):
    def seen(waiting):
        time.sleep(0.005)
        return [found["user"] for found in replica.client.lookup_many(waiting) if found]

    return seen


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
            rows = [
                ("The memberships topic", *delays(topics, load, on_topic(topics))) for load in LOADS
            ]
            rows += [("The same, with erasures", *delays(topics, LOADS[1], on_topic(topics), True))]
            sections = {name: keys for name, keys in worker.sections.items() if name != "http"}
            with Daemon(folder / "replica", "serve", **sections).start() as replica:
                rows += [
                    ("A replica", *delays(topics, load, on_replica(replica))) for load in LOADS
                ]
            table(["From producing to", "Load", "Median", "p99"], rows)
