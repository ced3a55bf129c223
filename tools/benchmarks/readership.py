"""One worker's rate on page views, as its readers grow from 1 to 10 million."""

import time

import numpy as np

from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import seeded_daemon, send_views
from tools.benchmarks.pipeline import consumption
from tools.benchmarks.streams import AT_REST_S, SEGMENT, views_topic
from tools.trials import workshop

VIEWS = 2_000_000


def rows(folder, address):
    """Each reader has had one view before the timed ones, which come at random."""
    topics = Topics(address, events=(events := views_topic(address, np.arange(0))))
    group, known, sent, model = (
        topics.section["group"],
        0,
        0,
        {"segments": 12, "refine_every": "1h"},
    )
    with seeded_daemon(folder / "daemon", topics, msnbc(), events=SEGMENT, model=model) as daemon:
        daemon.start()
        for readers in (1_000_000, 10_000_000):
            send_views(topics, events, np.arange(known, readers))
            daemon.settled(1800), daemon.stop()
            send_views(topics, events, np.random.default_rng(0).integers(0, readers, VIEWS))
            known, sent = readers, sent + readers - known + VIEWS
            pid = daemon.start().process.pid
            speed, peak = consumption(address, group, sent, pid, most_s=300, finish=daemon.settled)
            time.sleep(AT_REST_S)
            disk = daemon.client.status()["state_bytes"] / readers
            yield f"{readers:,}", rate(speed, 1), f"{peak / 2**20:.0f} MiB", f"{disk:.0f} B"


def run():
    with workshop() as (folder, broker):
        table(["Readers", "Page views", "Memory", "Disk a reader"], rows(folder, broker.address))
