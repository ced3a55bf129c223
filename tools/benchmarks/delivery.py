"""The page route, the mirror into a Redis cluster, and exports to Parquet."""

import re
import subprocess
import sys
import time

import numpy as np
import psutil

from tests.support.daemons import COMMAND, until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tests.support.stores import cluster
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import PEERS, Feed, ids_of, seeded_daemon
from tools.benchmarks.lookups import wrk
from tools.broker.broker import free_port
from tools.trials import workshop

USERS, READERS, ORIGIN = 1_000_000, 100_000, "https://www.example.org"
_ASK = f'wrk.format("GET", "/v1/page", {{Origin = "{ORIGIN}", Cookie = "a=b; id=" .. line}})'


def page_row(folder, address):
    listen = f"127.0.0.1:{free_port()}"
    page = {"listen": listen, "cookie": "id", "origins": [ORIGIN]}
    with seeded_daemon(folder / "page", Topics(address), msnbc(), page=page) as daemon:
        readers = [user.decode() for user in ids_of(np.arange(READERS))]
        views = zip(*np.nonzero(msnbc()[:READERS]), strict=True)
        daemon.start().client.send_events(
            {"anonymous_id": readers[n], "topic": f"x{t}"} for n, t in views
        )
        daemon.settled()
        jobs = {"url": f"http://{listen}", "request": _ASK}, {"url": daemon.url}
        runs = [[wrk(folder, lines=readers, seconds=2, **job)[0] for job in jobs] for _ in range(3)]
    ours, lookups = np.median(runs, axis=0)
    return (
        "The page route",
        rate(ours, 1),
        "Single lookups",
        rate(lookups, 1),
        f"{ours / lookups:.2f}x",
    )


def keys_a_second(servers, command):
    """From its first key until the store is full, or for 15 s."""

    def stored():
        return sum(server.client.dbsize() for server in servers)

    [server.client.flushall() for server in servers]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        until(lambda: stored() > 10)
        before, began = stored(), time.perf_counter()
        until(lambda: stored() >= USERS or time.perf_counter() > began + 15)
        speed = (stored() - before) / (time.perf_counter() - began)
        process.terminate()
    return speed


def mirror_rows(folder, daemon):
    with cluster(folder) as servers:
        url = f"redis://127.0.0.1:{servers[0].port}"
        ours = keys_a_second(servers, [*COMMAND, "mirror", url, "--config", daemon.config])
        plain = keys_a_second(
            servers, [sys.executable, PEERS / "plain_mirror.py", daemon.config, url]
        )
        options = [
            "--cluster",
            "-t",
            "set",
            "-P",
            "100",
            "-d",
            "130",
            "-r",
            "1000000",
            "-n",
            "1000000",
        ]
        text = subprocess.check_output(
            ["redis-benchmark", "-p", str(servers[0].port), *options], text=True
        )
    bare = float(re.search(r"throughput summary: ([\d.]+)", text)[1])
    for peer, theirs in (("A pipelined consumer", plain), ("`redis-benchmark`", bare)):
        yield "The mirror", rate(ours, 1), peer, rate(theirs, 1), f"{ours / theirs:.2f}x"


def export_row(daemon, users):
    output = daemon.folder / f"{users}.parquet"
    began, peak = time.perf_counter(), 0
    arguments = ["export", "--format", "parquet", "--levels", "-o", output, *daemon.options]
    with psutil.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0
    return f"{users:,}", rate(users, time.perf_counter() - began), f"{peak / 2**20:.0f} MiB"


def run():
    with workshop() as (folder, broker):
        rows, exports = [page_row(folder, broker.address)], []
        with seeded_daemon(folder / "many", topics := Topics(broker.address), msnbc()) as daemon:
            for before, users in ((0, USERS), (USERS, 3 * USERS)):
                daemon.start()
                Feed(topics, msnbc()).send(np.arange(before, users))
                daemon.settled(600), daemon.stop()
                rows += [] if before else mirror_rows(folder, daemon)
                exports.append(export_row(daemon, users))
        table(["Users a second", "Ours", "Beside", "Its rate", "Ratio"], rows)
        table(["Users exported to Parquet", "A second", "Peak memory"], exports)
