"""This checkout beside the released commit, in turns: Kafka to Kafka, and lookups."""

import statistics
import subprocess
import sys
from contextlib import ExitStack

import numpy as np

from tests.support.daemons import Daemon
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import Feed, half_updates, ids_of, schema_for
from tools.benchmarks.lookups import wrk
from tools.benchmarks.pipeline import consumption
from tools.trials import released_env, workshop

MESSAGES, ROUNDS = 2_000_000, 5
_SEED_STATE = """
import sys, numpy, cordstream
cordstream.Cord(12, levels=5, random_state=0).fit(numpy.load(sys.argv[1])).seed_state(sys.argv[2])
"""
_WITHOUT_BATCHING = """
import sys
if "cordstream.web.server" in sys.orig_argv or "--multiprocessing-fork" in sys.orig_argv:
    import types
    sys.modules["cordstream.web.batching"] = types.SimpleNamespace(install_batching=lambda: None)
"""


def ingest(folder, source, env):
    """The rate, and the stopped daemon."""
    topics = Topics(address := source.section["bootstrap"], profiles=source.profiles)
    group, model = topics.section["group"], {"segments": 12, "refine_every": "60s"}
    with Daemon(
        folder / group, kafka=topics.section, schema=schema_for(msnbc()), model=model
    ) as daemon:
        daemon.env = env
        seeding = [sys.executable, "-c", _SEED_STATE, folder / "levels.npy", daemon.state]
        subprocess.run(seeding, env=env or None, check=True)
        pid = daemon.start(wait=None).process.pid
        speed, _ = consumption(address, group, MESSAGES, pid, finish=daemon.settled)
        daemon.stop()
    return speed, daemon


def row(job, runs):
    ours, theirs = (statistics.median(side) for side in zip(*runs, strict=True))
    return job, rate(ours, 1), rate(theirs, 1), f"{ours / theirs:.2f}x"


def rows(folder, address):
    np.save(folder / "levels.npy", msnbc())
    (source := Topics(address)).create_input()
    Feed(source, msnbc()).send(numbers := half_updates(0, MESSAGES))
    envs = {}, released_env(folder)
    # The first round compiles both sides' kernels, and warms the broker.
    runs = [[ingest(folder, source, env) for env in envs] for _ in range(1 + ROUNDS)][1:]
    yield row("Kafka to Kafka, beside the release", [[speed for speed, _ in run] for run in runs])

    users = [user.decode() for user in ids_of(np.random.default_rng(0).choice(numbers, 200_000))]
    (folder / "sitecustomize.py").write_text(_WITHOUT_BATCHING)
    daemons = [daemon for _, daemon in (*runs[0], runs[1][0])]
    daemons[2].env = {"PYTHONPATH": str(folder)}
    with ExitStack() as stack:
        for daemon in daemons:
            stack.enter_context(daemon).start().settled()
        speeds = [[wrk(folder, d.url, users, seconds=3)[0] for d in daemons] for _ in range(ROUNDS)]
    yield row("Single lookups, beside the release", [run[:2] for run in speeds])
    yield row("Single lookups, beside granian's own adapter", [run[::2] for run in speeds])


def run():
    with workshop() as (folder, broker):
        table(["A second", "Ours", "Theirs", "Ratio"], rows(folder, broker.address))
