"""Segment page views through each way in, beside the released commit where it has that way."""

import subprocess
import time

import numpy as np

from tests.support.daemons import COMMAND, Daemon
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import page_views, schema_for
from tools.trials import released_env, workshop

VIEWS, READERS, PER_REQUEST = 600_000, 200_000, 5000


def random_views():
    return [view for _, view in page_views(np.random.default_rng(0).integers(0, READERS, VIEWS))]


def timed(daemon, env, feed=None):
    """From when it is ready until its backlog is 0."""
    with daemon:
        daemon.env = env
        daemon.start(wait="/readyz")
        began = time.perf_counter()
        feed(daemon) if feed else None
        assert daemon.settled(600)["users"] > READERS / 2
        seconds = time.perf_counter() - began
        daemon.stop()
    return seconds


def rows(folder, address):
    lines, sections = (
        random_views(),
        {"schema": schema_for(np.empty((0, 17))), "events": {"preset": "segment"}},
    )
    (file := folder / "views.jsonl").write_bytes(b"\n".join(lines))
    (small := folder / "few.jsonl").write_bytes(b"\n".join(lines[:2000]))
    (source := Topics(address)).create(events := f"{source.profiles}-events")
    for start in range(0, VIEWS, 50_000):
        source.produce(events, *((None, line) for line in lines[start : start + 50_000]))

    def kafka(env):
        topics = Topics(address, events=events)
        return timed(
            Daemon(folder / topics.section["group"], kafka=topics.section, **sections), env
        )

    def command(name, path, env):
        began, state = time.perf_counter(), folder / f"state-{time.time_ns()}"
        arguments = [*COMMAND, name, path, "--state", state]
        subprocess.run(arguments, env=env or None, check=True, capture_output=True, cwd=folder)
        return time.perf_counter() - began

    def post(daemon):
        for start in range(0, VIEWS, PER_REQUEST):
            body = b"\n".join(lines[start : start + PER_REQUEST])
            assert daemon.request("POST", "/v1/events", body=body).status == 200

    envs = {}, released_env(folder)
    [command("fit", small, env) for env in envs]  # this compiles both sides' kernels
    for way, run in (
        ("`derive`", lambda env: command("derive", file, env)),
        ("`fit`", lambda env: command("fit", file, env)),
        ("Kafka, with one worker", kafka),
    ):
        ours, theirs = np.min([[run(env) for env in envs] for _ in range(2)], axis=0)
        yield way, rate(VIEWS, ours), rate(VIEWS, theirs), f"{theirs / ours:.2f}x"
    yield (
        "HTTP, without Kafka",
        rate(VIEWS, timed(Daemon(folder / "http", **sections), {}, post)),
        "",
        "",
    )


def disk(folder):
    """Each reader has three views, so a wide schema is nearly all topics that they never read."""
    for topics in (17, 500):
        views = page_views(np.arange(READERS).repeat(VIEWS // READERS), topics)
        (file := folder / "views.jsonl").write_bytes(b"\n".join(view for _, view in views))
        schema, events = schema_for(np.empty((0, topics))), {"preset": "segment"}
        (daemon := Daemon(folder / f"{topics}", schema=schema, events=events)).run("fit", file)
        yield (
            topics,
            f"{sum(path.stat().st_size for path in daemon.state.iterdir()) / READERS:.0f} B",
        )


def run():
    with workshop() as (folder, broker):
        table(["Page views a second", "Ours", "The release", "Ratio"], rows(folder, broker.address))
        table(["Topics", "Disk a reader"], disk(folder))
