"""Kafka to Kafka, durable. A rate runs from a consumer's first commit to its last."""

import statistics
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
from kafka import KafkaAdminClient
from kafka.errors import BrokerResponseError
from sklearn.cluster import MiniBatchKMeans

from tests.support.data import msnbc, planted
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._processes import anonymous_bytes
from tools.benchmarks._workloads import (
    PEERS,
    Feed,
    half_updates,
    peer_python,
    seeded_daemon,
    sparse,
)
from tools.trials import workshop

PEER_NAMES = {
    "script": "confluent-kafka, MiniBatchKMeans, SQLite",
    "bare_logged": "bare loop, confluent-kafka",
    "bare": "the same, with no changelog",
    "bare_pure": "bare loop, kafka-python",
    "quix": "Quix Streams, River",
}


def consumption(address, group, total, *pids, most_s=60, finish=None):
    """Records a second, and peak memory. A slow consumer is judged on its first `most_s`."""
    first = last = None
    peak, deadline = 0, time.monotonic() + 60 + most_s
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        while not (last and (last[1] >= total or last[0] - first[0] > most_s)):
            assert time.monotonic() < deadline, "the consumer stalled"
            time.sleep(0.04)
            try:
                offsets = admin.list_group_offsets(group)[group]
            except BrokerResponseError:  # a new broker has yet to elect the group's coordinator
                continue
            done = sum(
                max(at.offset, 0)
                for tp, at in offsets.items()
                if tp.topic.endswith(("profiles", "events"))
            )
            if done > (last[1] if last else 0):
                last = time.monotonic(), done
                first, peak = first or last, max(peak, sum(map(anonymous_bytes, pids)))
    if finish:
        finish()
    return (last[1] - first[1]) / ((time.monotonic() if finish else last[0]) - first[0]), peak


def ours(folder, source, levels, total, client):
    topics = Topics(source.section["bootstrap"], client, profiles=source.profiles)
    with seeded_daemon(folder / topics.section["group"], topics, levels) as daemon:
        daemon.start(wait=None)
        # The clock also runs for the last fold, which the peers have no counterpart of.
        return consumption(
            topics.section["bootstrap"],
            topics.section["group"],
            total,
            daemon.process.pid,
            finish=daemon.settled,
        )


def peer(folder, source, total, name):
    topics = Topics(source.section["bootstrap"])
    address, group = topics.section["bootstrap"], topics.section["group"]
    with closing(topics.admin()) as admin:
        for topic in (topics.memberships, f"{topics.memberships}.changelog"):
            admin.create(topic, 4, {"cleanup.policy": "compact"})
    python = (
        peer_python("quix", "quixstreams", "river", "msgpack") if name == "quix" else sys.executable
    )
    process = subprocess.Popen(
        [
            python,
            PEERS / "loops.py",
            name,
            address,
            source.profiles,
            topics.memberships,
            group,
            folder,
        ]
    )
    try:
        return consumption(address, group, total, process.pid, most_s=3 if name == "quix" else 60)
    finally:
        process.kill(), process.wait()


def compare(folder, address, label, levels, total, client, peers, rounds=3, **producer):
    (source := Topics(address)).create_input()
    Feed(source, levels, **producer).send(half_updates(0, total))
    centres = (
        MiniBatchKMeans(12, random_state=0).fit(levels[:50_000].astype(np.float32)).cluster_centers_
    )
    np.save(folder / "centres.npy", centres)
    runs = [
        [
            ours(folder, source, levels, total, client),
            *(peer(folder, source, total, name) for name in peers),
        ]
        for _ in range(rounds)
    ]
    mine, *theirs = (
        [statistics.median(column) for column in zip(*results, strict=True)]
        for results in zip(*runs, strict=True)
    )
    for name, (speed, peak) in zip(peers, theirs, strict=True):
        memory = f"{mine[1] / 2**20:.0f} / {peak / 2**20:.0f}"
        yield (
            f"{label}, {total:,}",
            client,
            rate(mine[0], 1),
            PEER_NAMES[name],
            rate(speed, 1),
            f"{mine[0] / speed:.2f}x",
            memory,
        )


def rows(folder, address):
    yield from compare(
        folder,
        address,
        "MSNBC profiles",
        msnbc(),
        2_000_000,
        "librdkafka",
        ["script", "bare_logged", "bare", "quix"],
    )
    yield from compare(
        folder, address, "MSNBC profiles", msnbc(), 200_000, "kafka-python", ["bare_pure"]
    )
    once = {"client": "librdkafka", "peers": ["script"], "rounds": 1}
    yield from compare(
        folder, address, "50 dense topics", planted(200_000, 50, 12, 7)[0], 1_000_000, **once
    )
    yield from compare(
        folder, address, "200 sparse topics", sparse(100_000, 200), 1_000_000, **once
    )
    single = {"batch.num.messages": 1, "enable.idempotence": False, "acks": 1}
    yield from compare(
        folder, address, "10 topics, batches of 1", sparse(100_000, 10), 1_000_000, **once, **single
    )


def run():
    with workshop() as (folder, broker):
        table(
            ["Messages", "Client", "Ours", "Peer", "Theirs", "Ratio", "MiB, ours / theirs"],
            rows(folder, broker.address),
        )
