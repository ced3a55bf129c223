"""A node without Kafka, stepped by hand on a clock that the test moves."""

import json
import re
from unittest.mock import patch

import msgspec
import numpy as np

from cordstream.config import parse_config
from cordstream.metrics import Metrics
from cordstream.node.event_input import EventInput
from cordstream.node.monitor import Monitor
from cordstream.node.node import Node
from cordstream.node.standalone import Standalone
from cordstream.schema.batch import PROFILE, ProfileBatch
from cordstream.schema.texts import Texts
from cordstream.views.lookups import Found
from cordstream.wire.outcomes import decode_outcomes
from cordstream.wire.profiles import ProfileDecoder
from tests.support.daemons import schema_section, toml
from tools.simulation.world import Inline, SteppedClock


class JumpingClock(SteppedClock):
    jump_s = 0

    def now_ms(self):
        return super().now_ms() + 1000 * self.jump_s


class LocalNode:
    def __init__(self, folder, **sections):
        self.folder, self.clock, self.node = folder, JumpingClock(), None
        self.sections = {"schema": schema_section(10), "model": {"refine_every": "9999w"}}
        self.restart(**sections)

    def restart(self, **sections):
        self.close()
        for name, keys in sections.items():
            self.sections[name] = self.sections.get(name, {}) | keys
        self.metrics, self.config = Metrics(), parse_config(toml(self.sections))
        self.monitor = Monitor(self.clock, self.metrics)
        self.node = Node(self.folder, self.config, Standalone, self.monitor, Inline())
        self.store = self.node.store

    def close(self):
        if self.node:
            self.node.close()
        self.node = None

    def put(self, users, levels, kind=PROFILE):
        batch = ProfileBatch.of(Texts.of(map(str, users)), levels, self.clock.now_ms(), kind=kind)
        list(self.node.role.submit(batch))

    def send(self, *messages, sent=None):
        """Pairs of a user and a message, or None for a tombstone."""
        keys = [user.encode() for user, _ in messages]
        values = [message and json.dumps(message).encode() for _, message in messages]
        batch, rejected = ProfileDecoder(
            self.store.schema, needs_consent=self.config.consent.required
        ).decode(values, self.clock.now_ms(), keys, sent and np.full(len(keys), sent))
        assert not rejected
        list(self.node.role.submit(batch))

    def click(self, *events):
        """As `POST /v1/events` does."""
        source = EventInput(self.config, self.store.topics, self.monitor)
        sent = np.full(len(events), self.clock.now_ms())
        decoded, rejected = source.decode(
            [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events], sent
        )
        assert not rejected
        list(self.node.role.submit(decoded))

    def wait(self, seconds=1, steps=10):
        """Let time pass, and then step until the backlog is 0."""
        for _ in range(steps):
            self.clock.seconds += seconds / steps
            self.node.step()
        while self.monitor.report.status.backlog:
            self.clock.seconds += 0.01
            self.node.step()
        return self.monitor.report.status

    def run(self, command):
        """The command's answer, as plain data."""
        result = self.node.jobs.start(self.node.execute(command))
        while not result.done():
            self.clock.seconds += 0.01
            self.node.step()
        return msgspec.to_builtins(result.result())

    def at_its_time(self):
        return patch("time.time_ns", lambda: self.clock.now_ms() * 10**6)

    def memberships(self, *users):
        with self.at_its_time():
            return Found(self.store, list(map(str, users))).memberships

    def credit(self, outcomes):
        messages = [json.dumps(outcome).encode() for outcome in outcomes]
        decoded, rejected = decode_outcomes(
            messages, self.store.ledger.campaigns, self.config.events
        )
        list(self.node.role.submit(decoded))
        return rejected

    def levels(self, *users):
        with self.at_its_time():
            records = Found(self.store, list(map(str, users))).records
        alive = self.store.alive(records, self.clock.now_ms())
        return [
            row if here else None
            for row, here in zip(records["levels"].tolist(), alive, strict=True)
        ]

    def everyone(self):
        chunks = [users.profiles() for users in self.store.records()]
        return {
            u: r for c in chunks for u, r in zip(c.ids.strings(), np.array(c.records), strict=True)
        }


def ids_in_files(folder, prefix):
    """The ids of that prefix and six digits that any file in the folder holds."""
    pattern = re.compile(re.escape(prefix.encode()) + rb"\d{6}")
    return {m.decode() for path in folder.iterdir() for m in pattern.findall(path.read_bytes())}
