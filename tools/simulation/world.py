"""One seed's run: random traffic and mishaps, checked against a plain dictionary."""

import random
import shutil
import sqlite3
import tempfile
import uuid
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from functools import partial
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
from cordstream.records.precedence import Freshness
from cordstream.store.checking import problems
from cordstream.store.database import DiskError
from cordstream.views.lookups import Found
from cordstream.wire.profiles import ProfileDecoder
from tools.simulation.broker import Broker
from tools.simulation.faults import Crash, Faults
from tools.simulation.oracle import EXPIRE_AFTER_S, USERS, Oracle

_CONFIG = f"""
schema = {{levels = [0, 1, 2, 3], topics = ["a", "b", "c", "d"]}}
summary = {{max_entries = 8}}
model = {{segments = 3, map_side = 2, min_segment_users = 2, refine_every = "100w"}}
users = {{expire_after = "{EXPIRE_AFTER_S}s"}}
"""
# Small enough that a few users split pages, overflow the journal and crowd the sketch.
_SMALL = {
    "cordstream.store.addresses._SHARDS": 1,
    "cordstream.store.addresses._PAGE_RECORD_BYTES": 0,
    "cordstream.store.writer.MAX_JOURNAL_BYTES": 1500,
    "cordstream.store.journal._LEAST_ROOM": 2,
    "cordstream.store.folding._PAGES_AT_ONCE": 1,
    "cordstream.node.maintenance.folding._PIECE_BYTES": 1,
    "cordstream.node.maintenance.sweeping._USERS_AT_ONCE": 10,
    "cordstream.node.pipeline.Freshness": partial(Freshness, slots=16),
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

    def __init__(self, folder, make_role, monitor):
        self.monitor = monitor
        self.folder, self.make_role, self.node, self.paused = folder, make_role, None, False
        folder.mkdir()


class World:
    def __init__(self, seed, folder):
        self.rng = rng = random.Random(seed)
        self.clock, self.faults, self.metrics = SteppedClock(), Faults(rng), Metrics()
        self.oracle, self.kafka = Oracle(rng, self.clock), seed % 4 > 0
        self.config = parse_config(_CONFIG + "kafka = {}" * self.kafka)
        self.broker = Broker(self.clock, self.faults, rng)
        self.broker.create("profiles", rng.randint(1, 3), {})
        roles = [partial(Worker, clients=self.broker)] * (seed % 4) or [Standalone]
        roles += [partial(Replica, clients=self.broker)] * (self.kafka and rng.random() < 0.3)
        self.machines = [
            Machine(folder / str(n), role, Monitor(self.clock, self.metrics))
            for n, role in enumerate(roles)
        ]
        self.decoder = ProfileDecoder(self.config.schema.build())

    def run(self):
        for _ in range(2):
            for _ in range(6):
                self.faults.aim()
                self.rng.choice([self.traffic] * 3 + [self.refine] * 2 + [self.mishap])()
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
                machine.folder, self.config, machine.make_role, machine.monitor, Inline()
            )
            act(machine.node)
        except (Crash, DiskError):
            self.kill(machine)
            return False
        finally:
            self.faults.armed = self.faults.dead = False
        return True

    def kill(self, machine):
        if machine.node:
            machine.node.store.connection.close()
        machine.node = None

    def traffic(self):
        for key, value, sent, anywhere in self.oracle.messages(self.rng.randint(1, 25)):
            if self.kafka:
                partition = self.rng.randrange(self.broker.topics["profiles"].partitions)
                self.broker.append("profiles", partition if anywhere else None, key, value, sent)
                continue
            batch, _ = self.decoder.decode([value], self.clock.now_ms(), [key], np.array([sent]))
            while not self.on(self.machines[0], lambda node, b=batch: list(node.role.submit(b))):
                pass  # as a client does with a request that was not acknowledged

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
        kind = self.rng.choice(["pause", "wipe", "compact"] if self.kafka else ["kill"])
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
        status, lag, _ = machine.monitor.report
        member = (
            status.role == "replica" or machine.node.store.progress.worker in self.broker.members
        )
        drained = not status.backlog and not any(n for *_, n in lag())
        return drained and (member or not self.kafka)

    def check(self):
        expected, owners = self.oracle.profiles(), []
        log = [r for at, log in self.broker.logs.items() if at[0] == "memberships" for r in log]
        last = {record.key.decode(): record.value for record in log}
        published = {user: msgpack.unpackb(value) for user, value in last.items() if value}
        for machine in self.machines:
            store = machine.node.store
            assert problems(store) == []
            assert store.summary.tree.users == store.users
            with patch("time.time_ns", lambda: self.clock.now_ms() * 10**6):
                found = Found(store, USERS)
            here = {user for user, away in zip(USERS, found.elsewhere, strict=True) if not away}
            owners += here if machine.node.role.standing.name == "worker" else []
            assert store.users == len(here & expected.keys())
            for user, served, record in zip(USERS, found.memberships, found.records, strict=True):
                if user in here:
                    assert (served and record["levels"].tolist()) == expected.get(user), user
                    if self.kafka:
                        assert _agree(published.get(user), served if store.model else None), user
        assert sorted(owners) == sorted(USERS)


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
