"""Lookups over HTTP, with wrk on the same two cores as one server process."""

import json
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import urllib3

from tests.support.daemons import until
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import PEERS, Feed, ids_of, peer_python, seeded_daemon, steady_load
from tools.broker.broker import free_port
from tools.trials import workshop

WARM_UP_S = 30  # a new broker spends a core on compiling itself
USERS, FEAST_USERS, CONNECTIONS = 1_000_000, 100_000, 64
_FEAST_ROUTE = "/get-online-features"
_SCRIPT = """
local requests, at = {}, 0
function init() for line in io.lines("%s") do requests[#requests + 1] = %s end end
function request() at = at %% #requests + 1; return requests[at] end
%s
"""
_POST = 'wrk.format("POST", "%s", {["Content-Type"] = "application/json"}, line)'


def wrk(
    folder, url, lines, post=None, connections=CONNECTIONS, delay_ms=0, seconds=4, request=None
):
    """Requests a second, and the 99th percentile in ms."""
    (folder / "lines").write_text("\n".join(lines))
    make = _POST % post if post else request or 'wrk.format("GET", "/v1/users/" .. line)'
    delay = f"function delay() return math.random(1, {2 * delay_ms - 1}) end" if delay_ms else ""
    (folder / "load.lua").write_text(_SCRIPT % (folder / "lines", make, delay))
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "--latency"]
    report = subprocess.check_output(["wrk", *options, "-s", folder / "load.lua", url], text=True)
    # Feast fails some requests that overlap. They count in its favour, as if it had answered them.
    assert "Non-2xx" not in report or post == _FEAST_ROUTE, report
    p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
    return float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1]), float(p99) * {
        "us": 1e-3,
        "ms": 1,
        "s": 1e3,
    }[unit]


@contextmanager
def serving(folder, command, probe):
    port = free_port()
    process = subprocess.Popen(
        [*command, "--port", str(port)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        retries = urllib3.Retry(600, backoff_factor=0.05, backoff_max=0.2)
        urllib3.request("GET", f"http://127.0.0.1:{port}{probe}", retries=retries)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate(), process.wait()


def prepare_peers(folder, daemon):
    """Both peers get our own answers, ready-made. Returns the users that Feast has."""
    lines = daemon.run("export").stdout.splitlines()
    with closing(sqlite3.connect(folder / "answers.db")) as database, database:
        database.execute("CREATE TABLE answers (id PRIMARY KEY, answer) WITHOUT ROWID")
        database.executemany(
            "INSERT INTO answers VALUES (?, ?)", sorted((line[9:45], line) for line in lines)
        )
    rows = daemon.run("export", "--format", "csv").stdout.splitlines()[: FEAST_USERS + 1]
    (folder / "memberships.csv").write_text("\n".join(rows))
    subprocess.run(
        [peer_python("feast", "feast"), PEERS / "feast_store.py"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return [row[1:37] for row in rows[1:]]


def throughput(folder, daemon, users):
    theirs = prepare_peers(folder, daemon)
    features = [f"memberships:{name}_{n}" for name in ("segment", "weight") for n in (1, 2)]
    uvicorn = [
        sys.executable,
        "-m",
        "uvicorn",
        "lookup_app:app",
        "--app-dir",
        PEERS,
        "--no-access-log",
    ]
    feast = [peer_python("feast").parent / "feast", "serve", "--no-access-log"]

    def to_feast(size):
        chunks = (theirs[at : at + size] for at in range(0, 20_000, size))
        return [json.dumps({"features": features, "entities": {"user": chunk}}) for chunk in chunks]

    batches = [json.dumps({"users": users[at : at + 1000]}) for at in range(0, len(users), 1000)]
    with serving(folder, uvicorn, "/") as starlette, serving(folder, feast, "/health") as server:
        jobs = [
            (daemon.url, users),
            (starlette, users),
            (server, to_feast(1), _FEAST_ROUTE, 8),
            (daemon.url, batches, "/v1/lookup", 4),
            (server, to_feast(1000), _FEAST_ROUTE, 2),
        ]
        runs = [[wrk(folder, *job, seconds=3)[0] for job in jobs] for _ in range(3)]
    one, starlette_one, feast_one, many, feast_many = map(
        statistics.median, zip(*runs, strict=True)
    )
    table(
        ["Users a second", "Ours", "Peer", "Theirs", "Ratio"],
        (
            (job, rate(ours, 1), peer, rate(other, 1), f"{ours / other:.1f}x")
            for job, ours, peer, other in [
                ("Single lookups", one, "uvicorn, Starlette, SQLite", starlette_one),
                ("Single lookups", one, "Feast on SQLite", feast_one),
                ("Batches of 1,000", 1000 * many, "Feast on SQLite", 1000 * feast_many),
                ("Batches of 1,000", 1000 * many, "our single lookups", one),
            ]
        ),
    )
    return one


def latency(folder, daemon, topics, users, full_rate):
    def half_load():
        load = {"connections": round(full_rate / 2 * 0.0052), "delay_ms": 5}
        speed, p99 = np.median([wrk(folder, daemon.url, users, **load) for _ in range(3)], axis=0)
        return rate(speed, 1), f"{p99:.2f} ms"

    def refine():
        while not stopping.wait(1):
            daemon.client.refine()

    yield "Idle", *half_load()
    with steady_load(topics, 10_000, USERS):
        time.sleep(WARM_UP_S)
    for per_second in (10_000, 100_000):
        stopping = threading.Event()
        with steady_load(topics, per_second, USERS):
            (refining := threading.Thread(target=refine)).start()
            result = half_load()
            stopping.set(), refining.join()
        yield f"Ingesting {rate(per_second, 1)}, and refining", *result


def run():
    if not shutil.which("wrk"):
        sys.exit("this benchmark needs wrk")
    with workshop() as (folder, broker):
        (topics := Topics(broker.address)).create_input()
        Feed(topics, msnbc()).send(np.arange(USERS))
        with seeded_daemon(folder / "daemon", topics, msnbc()).start() as daemon:
            until(daemon.settled)
            users = list(
                map(bytes.decode, ids_of(np.random.default_rng(0).permutation(USERS)[:200_000]))
            )
            full_rate = throughput(folder, daemon, users)
            table(
                ["At half load", "Lookups", "p99"],
                latency(folder, daemon, topics, users, full_rate),
            )
