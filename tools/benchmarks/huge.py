"""One worker with 100 million ready-made profiles. It takes an hour, and 50 GB of disk."""

import os
import shutil
import time

import numpy as np

from tests.support.daemons import until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import Feed, ids_of, seeded_daemon
from tools.benchmarks.lookups import wrk
from tools.benchmarks.pipeline import consumption
from tools.trials import workshop

USERS, UPDATES, PATIENCE_S = int(os.environ.get("USERS", 100_000_000)), 3_000_000, 7200


def holds(folder, text):
    """Whether any file of a state has the text. It is read in pieces that overlap."""
    for path in folder.glob("state.db*"):
        with path.open("rb") as file:
            before = b""
            while piece := file.read(2**20):
                if text in piece or text in before + piece[: len(text)]:
                    return True
                before = piece[-len(text) :]
    return False


def ingest(daemon, feed, numbers, total):
    feed.send(numbers)
    pid, kafka = daemon.start().process.pid, daemon.sections["kafka"]
    speed, peak = consumption(kafka["bootstrap"], kafka["group"], total, pid, most_s=PATIENCE_S)
    began = time.monotonic()
    assert daemon.settled(PATIENCE_S)["users"] == USERS
    folding_s = time.monotonic() - began
    return f"{rate(speed, 1)} in {peak / 2**20:.0f} MiB, then {folding_s:.0f} s to settle"


def erasure(daemon):
    """Reading the files takes some seconds, so the second time is an upper bound."""
    [user] = ids_of([USERS // 2])
    assert holds(daemon.state, user)
    began = time.monotonic()
    daemon.client.erase(user.decode())
    assert daemon.client.lookup(user.decode()) is None
    answered = time.monotonic() - began
    until(lambda: not holds(daemon.state, user), 600)
    wiped = time.monotonic() - began
    return f"{1000 * answered:.0f} ms from lookups, at most {wiped:.0f} s from the files"


def rows(folder, address):
    (topics := Topics(address)).create_input()
    feed, rng = Feed(topics, msnbc()), np.random.default_rng(0)
    with seeded_daemon(folder / "daemon", topics, msnbc(), model={"segments": 12}) as daemon:
        yield "New users", ingest(daemon, feed, np.arange(USERS), USERS)
        daemon.stop()
        yield "Updates", ingest(daemon, feed, rng.integers(0, USERS, UPDATES), USERS + UPDATES)
        asked = [user.decode() for user in ids_of(rng.integers(0, USERS, 200_000))]
        speed, p99 = wrk(folder, daemon.url, asked, seconds=8)
        yield "Single lookups at full load", f"{rate(speed, 1)}, p99 {p99:.1f} ms"
        yield "An erasure", erasure(daemon)
        yield "Disk a user", f"{daemon.client.status()['state_bytes'] / USERS:.0f} B"
        daemon.stop(), shutil.rmtree(daemon.state)
        began = time.monotonic()
        daemon.start(wait=None)
        until(lambda: daemon.answers("/readyz"), PATIENCE_S, every=1)
        ready = time.monotonic() - began
        assert daemon.settled(PATIENCE_S)["users"] == USERS - 1
        yield "Restoring from Kafka", f"{ready:.0f} s until it is ready"


def run():
    with workshop() as (folder, broker):
        table([f"{USERS:,} users", "Measured"], rows(folder, broker.address))
