"""How long input takes to reach the memberships topic, and a replica's lookups."""

import time
from itertools import count

import confluent_kafka
import msgpack
import msgspec
import numpy as np
from kafka.partitioner import murmur2

from tests.support.daemons import Daemon
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import Feed, half_updates, seeded_daemon, steady_load
from tools.benchmarks.pipeline import consumption
from tools.benchmarks.streams import SEGMENT, views_topic
from tools.trials import workshop

USERS, PROBES, VIEWS_A_SECOND = 1_000_000, 1000, 20_000


def home_of(user):
    return (murmur2(user.encode()) & 0x7FFFFFFF) % 4


def probe(topics, user):
    if "events" not in topics.section:
        return topics.profiles, msgpack.packb({"levels": {"x0": 1}})
    view = {"type": "page", "anonymousId": user, "properties": {"url": "/x0/1"}}
    return topics.section["events"], msgspec.json.encode(view)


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
            producer.produce(*probe(topics, user), user)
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


def replica_of(folder, worker):
    sections = {name: keys for name, keys in worker.sections.items() if name != "http"}
    return Daemon(folder, "serve", **sections)


def of_clicks(folder, address):
    topics = Topics(address, events=views_topic(address, np.arange(USERS)))
    with seeded_daemon(folder / "clicks", topics, msnbc(), events=SEGMENT).start() as worker:
        worker.settled()
        yield "A click", "The memberships topic", *delays(topics, VIEWS_A_SECOND, on_topic(topics))
        with replica_of(folder / "clicks-replica", worker).start() as replica:
            replica.settled(), worker.settled()
            yield "A click", "A replica", *delays(topics, VIEWS_A_SECOND, on_replica(replica))


def of_profiles(folder, address):
    """Half load is half of the rate at which this worker takes its first two million."""
    (topics := Topics(address)).create_input()
    Feed(topics, msnbc()).send(half_updates(0, 2 * USERS))
    with seeded_daemon(folder / "profiles", topics, msnbc()).start(wait=None) as worker:
        full, _ = consumption(address, topics.section["group"], 2 * USERS, finish=worker.settled)
        half, where = int(round(full / 2, -3)), "The memberships topic"
        yield "A profile", where, *delays(topics, half // 10, on_topic(topics))
        yield "A profile", where, *delays(topics, half, on_topic(topics))
        yield "The same, with erasures", where, *delays(topics, half, on_topic(topics), True)
        worker.stop()
        worker.start(env={"CORDSTREAM_USERS__EXPIRE_AFTER": "8s"}).settled()
        yield "The same, with expiry", where, *delays(topics, half, on_topic(topics))


def run():
    with workshop() as (folder, broker):
        rows = [*of_clicks(folder, broker.address), *of_profiles(folder, broker.address)]
    table(["From producing", "To", "Load", "Median", "p99"], rows)
