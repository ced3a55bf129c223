"""Upgrade two workers and a replica from the released commit, under load, in the manual's order.

With --fixtures, write the test suite's format 1 fixtures with that commit instead.
"""

import argparse
import gzip
import signal
import time
from contextlib import ExitStack

import msgpack

from tests.cluster.test_workers import ids, share
from tests.support.daemons import Daemon, profiles, until
from tests.support.data import ROOT, planted
from tests.support.kafka import Topics
from tests.support.load import Load
from tests.support.readers import Readers, with_clicks
from tools.trials import released_env, workshop

FIXTURES = ROOT / "tests" / "store" / "formats"


def start_released(stack, folder, env, sections, command="run"):
    daemon = stack.enter_context(Daemon(folder, command, **sections))
    daemon.env = env
    return daemon.start()


def upgrade(daemon):
    if daemon.process.poll() is None:
        daemon.stop()
    daemon.env = {}
    daemon.start()


def trial(folder, address, env, client):
    sections = with_clicks(topics := Topics(address, client)) | {"model": {"refine_every": "3s"}}
    readers, load = Readers(400), Load(topics, users=6000, rate=600)
    with ExitStack() as stack:
        a, b, replica = (
            start_released(stack, folder / f"{client}-{n}", env, sections, command)
            for n, command in enumerate(["run", "run", "serve"])
        )
        share([a, b])
        load.fill(), readers.click(topics), a.client.refine()
        a.run("admin", "pin"), a.run("admin", "rename", ids(a)[0], "Gardeners")
        before = a.client.segments()
        load.start()

        upgrade(replica)
        assert replica.request("POST", "/v1/refine").status == 503
        readers.click(topics)
        started = time.monotonic()
        upgrade(a)
        assert b.process.wait(60) != 0
        assert "upgrade this node too" in b.log
        readers.click(topics)
        upgrade(b)
        share([a, b])
        seconds = time.monotonic() - started

        load.stop(), replica.client.refine()
        load.expected |= dict(zip(readers.ids, readers.plain_levels(), strict=True))
        users = load.verify([a, b], replica)
        for daemon in (a, b, replica):
            after = daemon.client.segments()
            assert after["model"] == before["model"]
            assert [s["name"] for s in after["segments"]] == [s["name"] for s in before["segments"]]
        replica.run("admin", "unpin"), replica.client.refine()
        load.verify([a, b], replica)
    return f"| {client} | {load.sent:,} | {readers.counts.sum():,} | {users:,} | {seconds:.0f} s |"


def save_clicks_state(folder, address, env):
    topics, readers = Topics(address), Readers(200)
    with ExitStack() as stack:
        daemon = start_released(stack, folder / "clicks", env, with_clicks(topics))
        readers.click(topics), daemon.client.refine(), daemon.settled()
        daemon.run("backup", folder / "clicks.db")
    (FIXTURES / "1-clicks.db.gz").write_bytes(gzip.compress((folder / "clicks.db").read_bytes()))


def save_topics(folder, address, env):
    """The last profiles and clicks have been forwarded to a worker that never reads them."""
    sections = with_clicks(topics := Topics(address, session_timeout="60s"))
    readers, levels = Readers(200), planted(300, 10, 3)[0]
    with ExitStack() as stack:
        a, b = (start_released(stack, folder / name, env, sections) for name in "ab")
        share([a, b])
        topics.send(profiles(levels[:200])), readers.click(topics, range(150)), a.client.refine()
        a.run("admin", "rename", 1, "Gardeners")
        a.client.suppress("u0")
        until(lambda: a.settled() and b.settled())
        names = [segment["name"] for segment in a.client.segments()["segments"]]
        forwarded = f"{topics.memberships}.homes"
        read = {(m.partition(), m.offset()) for m in topics.read(forwarded)}
        b.process.send_signal(signal.SIGSTOP)
        partition, producer = a.client.status()["homes"][0], topics.producer()
        for profile in profiles(levels[200:], start=200):
            producer.produce(topics.profiles, msgpack.packb(profile), partition=partition)
        producer.flush(), readers.click(topics, range(150, 200), partition), a.settled()
        saved = {
            role: [
                [m.partition(), m.key(), m.value()]
                for m in topics.read(f"{topics.memberships}.{role}")
                if role != "homes" or (m.partition(), m.offset()) not in read
            ]
            for role in ("changelog", "control", "homes")
        }
    stored = [*levels[1:].tolist(), *readers.plain_levels()]
    users = dict(zip([*(f"u{n}" for n in range(1, 300)), *readers.ids], stored, strict=True))
    fixture = {"topics": saved, "users": users, "names": names}
    (FIXTURES / "1-topics.msgpack.gz").write_bytes(gzip.compress(msgpack.packb(fixture)))


def main():
    parser = argparse.ArgumentParser(prog="tools/trial upgrade", description=__doc__)
    parser.add_argument("--fixtures", action="store_true")
    fixtures = parser.parse_args().fixtures
    with workshop() as (folder, broker):
        env = released_env(folder)
        if fixtures:
            save_clicks_state(folder, broker.address, env), save_topics(folder, broker.address, env)
            return
        print(
            "| Client | Records | Clicks | Users that agree | Workers' upgrade |\n"
            + "|---" * 5
            + "|"
        )
        for client in ("librdkafka", "kafka-python"):
            print(trial(folder, broker.address, env, client), flush=True)


if __name__ == "__main__":
    main()
