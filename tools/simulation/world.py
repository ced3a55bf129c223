"""One seed's run: random traffic and mishaps, checked against a plain dictionary."""

import random
import shutil
import sqlite3
import tempfile
import uuid
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from unittest.mock import patch

import msgpack
import numpy as np

from cordstream.cluster.replica import Replica
from cordstream.cluster.worker import Worker
from cordstream.commands.definitions import ApplyCells, PinModel, Refine, Unpin
from cordstream.config import parse_config
from cordstream.metrics import Metrics
from cordstream.node.monitor import Monitor
from cordstream.node.node import Node
from cordstream.node.standalone import Standalone
from cordstream.records.freshness import Freshness
from cordstream.store.checking import problems
from cordstream.store.database import DiskError
from cordstream.transports.kafka.interface import RefusedError
from cordstream.views.lookups import Found
from cordstream.wire.profiles import ProfileDecoder
from tools.simulation.broker import Broker
from tools.simulation.faults import Crash, Faults
from tools.simulation.oracle import USERS, Oracle
from tools.simulation.site import EXPIRE_AFTER_S, Site

# Small enough that a few users split pages, overflow the journal and crowd the sketch.
_SMALL = {
    "cordstream.store.addresses._SHARDS": 1,
    "cordstream.store.addresses._PAGE_RECORD_BYTES": 0,
    "cordstream.store.writer.MAX_JOURNAL_BYTES": 1500,
    "cordstream.store.journal._LEAST_ROOM": 2,
    "cordstream.store.folding._PAGES_AT_ONCE": 1,
    "cordstream.node.maintenance.folding._PIECE_BYTES": 1,
    "cordstream.node.maintenance.sweeping._USERS_AT_ONCE": 10,
    "cordstream.node.admission.Freshness": partial(Freshness, slots=16),
    "cordstream.algorithms.fuzzy_centroids.cold_fit.__defaults__": (1, 1.3, ()),
    "cordstream.algorithms.ncsom.train.__defaults__": (3,),
}


_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # where a sync costs nothing


class SteppedClock:
    seconds = 0.0

    def now_ms(self):
        return 1_800_000_000_000 + int(1000 * self.seconds)

    def steady(self):
        return self.seconds


class Inline(Executor):
    def submit(self, function):
        (future := Future()).set_result(function())
        return future


class Machine:
    """A folder, and the node on it while one is running."""

    def __init__(self, folder, make_role, monitor, config):
        self.monitor, self.config = monitor, config
        self.folder, self.make_role, self.node, self.paused = folder, make_role, None, False
        folder.mkdir()


class World:
    def __init__(self, seed, folder):
        self.rng = rng = random.Random(seed)
        self.clock, self.faults, self.metrics = SteppedClock(), Faults(rng), Metrics()
        self.oracle, self.kafka = Oracle(rng, self.clock, self.faults.struck), seed % 4 > 0
        self.site = Site(rng, self.kafka)
        self.config = parse_config(self.site.config())  # the newest, which machines may lack
        self.broker = Broker(self.clock, self.faults, rng)
        for topic in ("profiles", "events"):
            self.broker.create(topic, rng.randint(1, 3), {})
        roles = [partial(Worker, clients=self.broker)] * (seed % 4) or [Standalone]
        roles += [partial(Replica, clients=self.broker)] * (self.kafka and rng.random() < 0.3)
        self.machines = [
            Machine(folder / str(n), role, Monitor(self.clock, self.metrics), self.config)
            for n, role in enumerate(roles)
        ]
        self.workers = self.machines[: seed % 4 or 1]

    def run(self):
        self.traffic()
        for _ in range(2):
            for _ in range(6):
                self.faults.aim()
                acts = [self.refine, self.mishap, self.reconfigure, self.drain]
                self.rng.choices(acts, [3, 2, 4, 1])[0]()
                self.traffic()
                self.step(self.rng.randint(1, 5))
            self.settle()
            self.check()
            self.clock.seconds += 0.6 * EXPIRE_AFTER_S
            self.step(1, faulty=False)
        self.settle()
        self.check()

    def step(self, times, faulty=True):
        for _ in range(times):
            self.clock.seconds += 0.6
            for machine in self.machines:
                if not machine.paused:
                    self.on(machine, lambda node: node.step(), faulty)

    def on(self, machine, act, faulty=True):
        """Returns whether it went through."""
        self.faults.armed = faulty
        try:
            machine.node = machine.node or Node(
                machine.folder, machine.config, machine.make_role, machine.monitor, Inline()
            )
            act(machine.node)
        except (Crash, DiskError):
            self.kill(machine)
            return False
        except RefusedError as error:
            if "forwarded clicks" not in str(error):
                raise
            self.faults.struck["a worker stopped rather than drop clicks"] += 1
            self.restart(machine)
            return False
        finally:
            self.faults.armed = self.faults.dead = False
        return True

    def restart(self, machine):
        """With the newest config."""
        self.kill(machine)
        machine.config, machine.paused = self.config, False

    def kill(self, machine):
        if machine.node:
            machine.node.store.connection.close()
        machine.node = None

    def traffic(self):
        rng, site, broker = self.rng, self.site, self.broker
        if self.consumed():
            self.oracle.all_consumed()
        clicked = [*site.names] if site.clicks else []
        messages = self.oracle.messages(rng.randint(1, 30), site.names, site.sizes, clicked)
        for topic, lane, key, value, sent in messages:
            if not self.kafka:
                while not self.on(self.machines[0], partial(self.submit, key, value, sent)):
                    pass  # as a client does with a request that was not acknowledged
                continue
            partition = (rng.randrange(6) if lane is None else lane) % broker.topics[
                topic
            ].partitions
            broker.append(topic, partition, key, value, sent)

    def submit(self, key, value, sent, node):
        batch, rejections = _decoder(node.store.topics).decode(
            [value], self.clock.now_ms(), [key], np.array([sent])
        )
        assert not rejections
        list(node.role.submit(batch))

    def consumed(self):
        return self.broker.is_consumed({"profiles", "events", "memberships.homes"})

    def drain(self):
        for _ in range(8):
            self.step(not self.consumed())

    def reconfigure(self):
        """Take a rolling restart one machine further, or else begin one."""
        if behind := [machine for machine in self.machines if machine.config != self.config]:
            self.restart(self.rng.choice(behind))
            return
        first = self.rng.choice(self.workers)
        self.run_until_configured(first)
        kind = self.site.change()
        self.faults.struck[f"config: {kind}"] += 1
        if kind == "add back" or (kind == "remove" and self.site.clicks):
            self.settle()  # producers have stopped naming the old topic
            self.oracle.forget_what_was_sent()
        self.config = parse_config(self.site.config())
        self.restart(first)
        self.run_until_configured(first)
        if kind == "add back":
            self.settle()

    def run_until_configured(self, machine):
        machine.paused = False
        while not (self.on(machine, Node.step) and machine.monitor.report.status.kafka != "down"):
            self.clock.seconds += 0.6

    def refine(self):
        def ask(node):
            command = Refine()
            if node.store.model and self.rng.random() < 0.6:
                cells = self.rng.sample(range(4), 2)
                command = self.rng.choice([PinModel(1), Unpin(), ApplyCells(cells)])
            node.jobs.start(node.execute(command))

        self.on(self.rng.choice(self.machines), ask)

    def mishap(self):
        machine = self.rng.choice(self.machines)
        kind = self.rng.choice(["pause", "wipe", "wipe", "compact"] if self.kafka else ["kill"])
        self.faults.struck[kind] += 1
        if kind == "compact":
            self.broker.compact()
        elif machine.node:
            self.broker.leave(machine.node.store.progress.worker)
            machine.paused = kind == "pause" and not machine.paused
            if kind != "pause":
                self.kill(machine)
            if kind == "wipe":
                self.broker.compact()
                if self.rng.random() < 0.3:
                    self.faults.struck["lost group offsets"] += 1
                    self.broker.offsets = {}
                shutil.rmtree(machine.folder)
                machine.folder.mkdir()

    def settle(self):
        for machine in self.machines:
            machine.paused = False
        quiet = 0
        for _ in range(600):
            self.step(1, faulty=False)
            quiet = quiet + 1 if all(map(self.idle, self.machines)) else 0
            if quiet == 2:
                return
        raise AssertionError(
            f"never drained: {[machine.monitor.report.status for machine in self.machines]}"
        )

    def idle(self, machine):
        status, lag, *_ = machine.monitor.report
        if machine.node is None:
            return False
        member = (
            status.role == "replica" or machine.node.store.progress.worker in self.broker.members
        )
        drained = not status.backlog and not any(n for *_, n in lag())
        return drained and (member or not self.kafka)

    def check(self):
        expected, owners = self.oracle.profiles(self.site.names, self.site.sizes), []
        assert not self.broker.ends.get(("memberships.dead-letters", 0))
        log = [r for at, log in self.broker.logs.items() if at[0] == "memberships" for r in log]
        last = {record.key.decode(): record.value for record in log}
        published = {user: msgpack.unpackb(value) for user, value in last.items() if value}
        for machine in self.machines:
            store = machine.node.store
            assert problems(store) == []
            assert store.schema == self.config.schema.build()
            assert store.summary.tree.users == store.users
            with patch("time.time_ns", lambda: self.clock.now_ms() * 10**6):
                found = Found(store, USERS)
            here = {user for user, away in zip(USERS, found.elsewhere, strict=True) if not away}
            owners += here if machine.node.role.standing.name == "worker" else []
            for user, served, record in zip(USERS, found.memberships, found.records, strict=True):
                if user in here:
                    assert (served and record["levels"].tolist()) == expected.get(user), user
                    if self.kafka:
                        assert _agree(published.get(user), served if store.model else None), user
            assert store.users == len(here & expected.keys())
        assert sorted(owners) == sorted(USERS)


@lru_cache(4)
def _decoder(topics):
    return ProfileDecoder(topics.schema, topics.former_names)


def _agree(published, served):
    if published is None or served is None:
        return published is served
    pairs = list(zip(published["segments"], served.segments, strict=False))
    return (
        published["core"] == served.core
        and len(published["segments"]) == len(served.segments)
        and all(a["id"] == b.id and abs(a["weight"] - b.weight) <= 0.02001 for a, b in pairs)
    )


def simulate(seed):
    """Raises AssertionError if the guarantee breaks. Returns what struck, and how often."""
    with ExitStack() as stack:
        world = World(seed, Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_MEMORY))))
        connect = partial(sqlite3.connect, factory=world.faults.connection_class())
        seeded = {
            "sqlite3.connect": connect,
            "cordstream.logs._Log.__getattr__": lambda _log, _level: lambda *_, **__: None,
            "secrets.token_bytes": world.rng.randbytes,
            "uuid.uuid4": lambda: uuid.UUID(int=world.rng.getrandbits(128)),
        }
        for name, value in (_SMALL | seeded).items():
            stack.enter_context(patch(name, value))
        for machine in world.machines:
            stack.callback(world.kill, machine)
        world.run()
    return world.faults.struck
