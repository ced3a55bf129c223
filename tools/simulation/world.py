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

import numpy as np

from cordstream.cluster.replica import Replica
from cordstream.cluster.worker import Worker
from cordstream.commands.definitions import (
    ApplyCells,
    DeleteAudience,
    PinModel,
    PutAudience,
    Refine,
    Unpin,
)
from cordstream.config import Config, parse_config
from cordstream.metrics import Metrics
from cordstream.node.event_input import make_decoder
from cordstream.node.monitor import Monitor
from cordstream.node.node import Node
from cordstream.node.standalone import Standalone
from cordstream.records.freshness import Freshness
from cordstream.schema.audiences import Brief
from cordstream.schema.errors import InputError
from cordstream.store.database import DiskError
from cordstream.wire.outcomes import decode_outcomes
from cordstream.wire.profiles import ProfileDecoder
from tools.simulation.broker import Broker
from tools.simulation.faults import Crash, Faults
from tools.simulation.oracle import Oracle, ranks_of
from tools.simulation.outcomes import Outcomes
from tools.simulation.people import People
from tools.simulation.site import EXPIRE_AFTER_S, Site
from tools.simulation.verifying import verify, verify_fading

# Small enough that a few users split pages, overflow the journal and crowd the sketch.
_SMALL = {
    "cordstream.store.addresses._SHARDS": 1,
    "cordstream.store.pages.MOST_BYTES": 600,
    "cordstream.store.writer.MAX_JOURNAL_BYTES": 900,
    "cordstream.records.tails.ARCHIVE_VIEWS": 2,
    "cordstream.store.strangers._LEAST_ASKED": 2,
    "cordstream.store.strangers._BITS": 64,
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
    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except InputError as error:
            future.set_exception(error)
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
        self.people = People(rng, self.clock, self.faults.struck)
        self.outcomes = Outcomes(rng, self.faults.struck)
        self.site = Site(rng, self.kafka)
        self.config = parse_config(self.site.config())  # the newest, which machines may lack
        self.broker = Broker(self.clock, self.faults, rng)
        for topic in ("profiles", "events", "outcomes"):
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
            for _ in range(self.rng.choice([1, 1, 2, 2, 3, 6])):
                self.faults.aim()
                acts = [self.refine, self.mishap, self.reconfigure, self.drain, self.define]
                self.rng.choices(acts, [3, 2, 4, 1, 2])[0]()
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
        except Crash, DiskError:
            self.kill(machine)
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
            self.oracle.all_consumed(), self.people.all_consumed()
        clicked = [*site.names] if site.clicks else []
        messages = [
            *self.oracle.messages(rng.randint(1, 25), site.names, site.sizes, clicked),
            *self.people.messages(rng.randint(0, 12) * site.clicks, site.names),
            *self.outcomes.messages(rng.randint(0, 6), self.clock.now_ms()),
        ]
        for topic, lane, key, value, sent in messages:
            if not self.kafka:
                while not self.on(self.machines[0], partial(self.submit, topic, key, value, sent)):
                    pass  # as a client does with a request that was not acknowledged
                continue
            partition = (rng.randrange(6) if lane is None else lane) % broker.topics[
                topic
            ].partitions
            broker.append(topic, partition, key, value, sent)

    def submit(self, topic, key, value, sent, node):
        profiles, events = _decoders(node.store.topics)
        now_ms, sent = self.clock.now_ms(), np.array([sent])
        batch, rejections = {
            "events": lambda: events.decode([value], sent, now_ms, [key]),
            "profiles": lambda: profiles.decode([value], now_ms, [key], sent),
            "outcomes": lambda: decode_outcomes([value], (), None),
        }[topic]()
        assert not rejections
        list(node.role.submit(batch))

    def consumed(self):
        return self.broker.is_consumed({"profiles", "events", "outcomes", "memberships.homes"})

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
            self.oracle.forget_what_was_sent(), self.people.forget_what_was_sent()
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

    def define(self):
        """Put or delete an audience. A crash may undo that, so only agreement is checked."""

        def ask(node):
            topic, id = self.rng.choice(node.store.schema.names), self.rng.choice("ab")
            brief = Brief(rule=self.rng.choice([f"{topic} > 0", f"core or not {topic} = 1"]))
            command = self.rng.choice([PutAudience(id, brief)] * 3 + [DeleteAudience(id)])
            node.jobs.start(node.execute(command))

        self.faults.struck["changes of audiences"] += 1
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
        assert not self.broker.ends.get(("memberships.dead-letters", 0))
        assert all(m.node.store.schema == self.config.schema.build() for m in self.machines)
        views, aliases = self.people.views()
        data = self.oracle.held() | views
        fade_ms = verify_fading([m.node for m in self.workers], data, self.site, self.clock)
        expected = {name: ranks_of(name, own, self.site, fade_ms) for name, own in data.items()}
        with patch("time.time_ns", lambda: self.clock.now_ms() * 10**6):
            verify([m.node for m in self.machines], self.kafka and self.broker, expected, aliases)
        self.outcomes.verify([machine.node.store for machine in self.workers])


@lru_cache(4)
def _decoders(topics):
    return ProfileDecoder(topics.schema, topics.former_names), make_decoder(Config(), topics)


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
