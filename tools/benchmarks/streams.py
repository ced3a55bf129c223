"""Segment page views from Kafka to Kafka, beside an exactly-once Kafka Streams job."""

import subprocess
from contextlib import closing

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import PEERS, page_views, seeded_daemon
from tools.benchmarks.pipeline import consumption
from tools.broker.broker import NEWEST, fetch_jars
from tools.trials import workshop

VIEWS, READERS, AT_ONCE = 3_000_000, 1_000_000, 5000


def at_random():
    return np.random.default_rng(0).integers(0, READERS, VIEWS)


def in_visits():
    """Each reader has three views, while a few thousand others are reading too."""
    numbers = np.arange(READERS).repeat(VIEWS // READERS)
    return numbers[np.argsort(numbers + np.random.default_rng(0).uniform(0, AT_ONCE, VIEWS))]


def filled_topic(address, numbers):
    (source := Topics(address)).create(events := f"{source.profiles}-events")
    producer = source.producer(**{"compression.type": "lz4", "queue.buffering.max.messages": 0})
    for device, view in page_views(numbers):
        producer.produce(events, view, device)
    producer.flush()
    return events


def ours(folder, address, events):
    topics = Topics(address, events=events)
    group = topics.section["group"]
    with seeded_daemon(folder / group, topics, msnbc(), events={"preset": "segment"}) as daemon:
        pid = daemon.start(wait=None).process.pid
        found = consumption(address, group, VIEWS, pid, most_s=100, finish=daemon.settled)
        users = daemon.settled()["users"]
        daemon.stop()
    return *found, (daemon.state / "state.db").stat().st_size / users


def peer(folder, address, events, threads):
    topics, jars = Topics(address), fetch_jars(NEWEST, PEERS / "streams" / "pom.xml")
    with closing(topics.admin()) as admin:
        admin.create(topics.memberships, 4, {"cleanup.policy": "compact"})
    java = ["java", "-Xmx1g", "-XX:+UseParallelGC", "-cp", f"{jars}/*"]
    group = topics.section["group"]
    arguments = address, group, events, topics.memberships, folder
    source = PEERS / "streams" / "PageViews.java"
    with subprocess.Popen([*java, source, *arguments, str(threads)]) as process:
        try:
            return consumption(address, group, VIEWS, process.pid, most_s=100)
        finally:
            process.kill()


def rows(folder, address):
    model = MiniBatchKMeans(12, random_state=0).fit(msnbc()[:50_000].astype(np.float32))
    np.savetxt(folder / "centres.txt", model.cluster_centers_)
    for arrival, numbers in (("At random", at_random), ("In visits", in_visits)):
        events = filled_topic(address, numbers())
        speed, peak, disk = ours(folder, address, events)
        one, two = (peer(folder, address, events, threads) for threads in (1, 2))
        best, their_peak = max(one, two)
        speeds = (rate(each, 1) for each in (speed, one[0], two[0]))
        memory = f"{peak / 2**20:.0f} / {their_peak / 2**20:.0f}"
        yield arrival, *speeds, f"{speed / best:.2f}x", memory, f"{disk:.0f} B"


def run():
    header = ["Arrival", "Ours", "Kafka Streams, 1 thread", "2 threads", "Ratio to its best"]
    with workshop() as (folder, broker):
        table([*header, "MiB, ours / theirs", "Our disk a user"], rows(folder, broker.address))
