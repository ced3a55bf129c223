"""One daemon as it grows from 1 to 10 million users, with Kafka in and out."""

import subprocess
import time

import numpy as np
import psutil

from tests.support.daemons import COMMAND, until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import medians, rate, table
from tools.benchmarks._processes import anonymous_bytes, cpu_seconds
from tools.benchmarks._workloads import Feed, half_updates, ids_of, seeded_daemon
from tools.trials import workshop

MESSAGES, AT_REST_S = 3_000_000, 10


def peak_until(pid, done):
    peak = 0
    while not done():
        peak = max(peak, anonymous_bytes(pid))
        time.sleep(0.1)
    return f"{peak / 2**20:.0f} MiB"


def measure(daemon, feed, users):
    """The messages wait in Kafka before the clock starts, and end with all the `users` known."""
    daemon.stop()
    fresh = min(MESSAGES, users) // 2
    numbers = np.r_[
        half_updates(users - fresh, 2 * fresh),
        np.random.default_rng(1).integers(0, users, MESSAGES - 2 * fresh),
    ]
    feed.send(numbers)
    began = time.monotonic()
    daemon.start(wait=None)
    until(lambda: daemon.answers(f"/v1/users/{ids_of([0])[0].decode()}"), every=0.01)
    first_answer, pid = time.monotonic() - began, daemon.process.pid

    until(lambda: daemon.answers("/readyz"), every=0.01)
    left = sum(records for *_, records in daemon.client.status()["lag"])
    began, cpu = time.monotonic(), cpu_seconds(pid)
    sizes = []

    def caught_up():
        sizes.append((status := daemon.client.status())["state_bytes"])
        return not sum(records for *_, records in status["lag"])

    memory = peak_until(pid, caught_up)
    seconds, cpu = time.monotonic() - began, cpu_seconds(pid) - cpu
    assert daemon.settled()["users"] == users
    time.sleep(AT_REST_S)
    busy_disk, disk = (
        size / users - 36 for size in (max(sizes), daemon.client.status()["state_bytes"])
    )
    return {
        "Ingest": rate(left, seconds),
        "CPU per profile": f"{1e6 * cpu / left:.2f} µs",
        "Anonymous memory, all processes": memory,
        "Disk per user, beyond the id": f"{disk:.0f} B at rest, {busy_disk:.0f} B at full rate",
        "Start to first answer": f"{first_answer:.2f} s",
        **afterwards(daemon),
    }


def afterwards(daemon):
    began, sent = time.monotonic(), daemon.metric("memberships_published_total")
    daemon.request(
        "POST",
        "/v1/map/apply",
        json={"cells": np.random.default_rng(int(sent)).choice(144, 12, replace=False).tolist()},
    )
    memory = peak_until(daemon.process.pid, lambda: not daemon.client.status()["backlog"])
    sent, seconds = daemon.metric("memberships_published_total") - sent, time.monotonic() - began
    began = time.monotonic()
    export = psutil.Popen([*COMMAND, "export", *daemon.options], stdout=subprocess.DEVNULL)
    export_memory = peak_until(export.pid, lambda: export.poll() is not None)
    exported = time.monotonic() - began
    user = ids_of([0])[0].decode()
    lookup, usage = medians(lambda: daemon.run("lookup", user), lambda: daemon.run("--help"))
    return {
        "Republishing after a new model": f"{rate(sent, seconds)}, {memory}",
        "`export`": f"{exported:.1f} s, {export_memory}",
        "`lookup`, `--help`": f"{lookup:.2f} s, {usage:.2f} s",
    }


def run():
    with workshop() as (folder, broker):
        (topics := Topics(broker.address)).create_input()
        feed, known, columns = Feed(topics, msnbc()), 0, []
        with seeded_daemon(folder / "daemon", topics, msnbc()).start() as daemon:
            for users in (1_000_000, 10_000_000):
                feed.send(np.arange(known, users - min(MESSAGES, users) // 2))
                daemon.settled(600)
                columns.append(measure(daemon, feed, known := users))
    table(
        ["", "1 million users", "10 million"],
        ([name, *(c[name] for c in columns)] for name in columns[0]),
    )
