"""The other ways in and out: `produce`, `ProfileProducer`, HTTP ingest and `Client`."""

import json
import time

import msgpack
import numpy as np
import urllib3

from cordstream import ProfileProducer
from cordstream.config import load_config
from tests.support.daemons import Daemon
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import medians, rate, table
from tools.benchmarks._workloads import ids_of, schema_for, write_csv
from tools.trials import workshop

USERS, FEW = 200_000, 5000


def row(job, count, ours, peer="", theirs=None):
    mine, *other = medians(ours, *filter(None, [theirs]), rounds=3)
    beside = [rate(count, other[0]), f"{other[0] / mine:.2f}x"] if other else ["", ""]
    return job, rate(count, mine), peer, *beside


def producers(folder, address, users, levels):
    topics = Topics(address)
    daemon = Daemon(folder / "kafka", schema=schema_for(msnbc()), kafka=topics.section)

    def helper():
        with ProfileProducer(load_config(daemon.config)) as producer:
            for user, ranks in zip(users, levels, strict=True):
                producer.send(user, ranks)

    def plain():
        producer = topics.producer(**{"compression.type": "lz4", "queue.buffering.max.messages": 0})
        for user, ranks in zip(users, levels, strict=True):
            message = {"user": user, "levels": ranks, "ts": time.time_ns() // 10**6}
            producer.produce(topics.profiles, msgpack.packb(message), user)
        producer.flush()

    yield row("`ProfileProducer.send`", USERS, helper, "confluent-kafka, unchecked", plain)
    write_csv(file := folder / "in.csv", msnbc())
    yield row(
        "`produce` of a CSV, whole process", len(msnbc()), lambda: daemon.run("produce", file)
    )


def over_http(folder, users, levels):
    profiles = [{"user": user, "levels": ranks} for user, ranks in zip(users, levels, strict=True)]
    bodies = [json.dumps(profiles[at : at + 20_000]).encode() for at in range(0, USERS, 20_000)]
    with Daemon(folder / "http", schema=schema_for(msnbc())).start() as daemon:
        client, pool = daemon.client, urllib3.connection_from_url(daemon.url)
        client.send(profiles), client.refine()
        yield row("`Client.send`", USERS, lambda: client.send(profiles))
        yield row(
            "`POST /v1/profiles`, JSON, 20,000 each",
            USERS,
            lambda: [daemon.request("POST", "/v1/profiles", body=body) for body in bodies],
        )
        daemon.settled()
        yield row("`Client.lookup_many`", USERS, lambda: client.lookup_many(users))
        yield row(
            "`Client.lookup`, one at a time",
            FEW,
            lambda: [client.lookup(user) for user in users[:FEW]],
            "urllib3, JSON",
            lambda: [pool.request("GET", f"/v1/users/{user}").json() for user in users[:FEW]],
        )


def run():
    users, levels = list(map(bytes.decode, ids_of(np.arange(USERS)))), msnbc()[:USERS].tolist()
    with workshop() as (folder, broker):
        rows = [
            *producers(folder, broker.address, users, levels),
            *over_http(folder, users, levels),
        ]
    table(["Profiles a second", "Ours", "Peer", "Theirs", "Ratio"], rows)
