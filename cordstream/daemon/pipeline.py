"""The commit order. Every change to a state, whoever asks for it, passes through `commit`.

1. The outlet makes the step durable in Kafka: memberships, changelog and offsets, in one
   transaction. Without Kafka there is no outlet.
2. One SQLite transaction journals the same records with the same offsets.

A crash between the two leaves the state behind its changelog, never ahead, and the worker reads
the difference back before it consumes anything.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from cordstream.clock import Clock
from cordstream.config import Config
from cordstream.logs import Throttled
from cordstream.metrics import Metrics
from cordstream.model.catalogue import Decision
from cordstream.model.model import score
from cordstream.model.snapshot import SAMPLE_USERS, Snapshot
from cordstream.records.freshness import Freshness, Verdict
from cordstream.records.users import Users
from cordstream.schema.batch import PROFILE, ProfileBatch
from cordstream.store.writer import Writer
from cordstream.transports.kafka.interface import Offsets, Outgoing


@dataclass
class Step:
    users: Users | None = None  # at most one record each, scored under the model in use
    decision: Decision | None = None
    messages: list[Outgoing] = field(default_factory=list)  # for other Kafka topics
    offsets: Offsets = field(default_factory=dict)  # of the input, if this step read any
    outcomes: Counter[str] = field(default_factory=Counter)


class Pipeline:
    def __init__(self, store: Writer, config: Config, clock: Clock, metrics: Metrics) -> None:
        self.store, self.config, self.clock, self.metrics = store, config, clock, metrics
        self.outlet: Callable[[Step], None] | None = None
        self.rejects: deque[dict[str, object]] = deque(maxlen=20)
        self._freshness = Freshness(store.notes.newest_ms, store.suppressed_keys())
        self._warn = Throttled("message rejected")

    def commit(self, step: Step) -> None:
        if self.outlet:
            self.outlet(step)
        self.save(step)
        for outcome, count in step.outcomes.items():
            self.metrics.records.labels(outcome).inc(count)
        self.store.fold_overflow()

    def save(self, step: Step) -> None:
        with self.store.transaction():
            if step.users:
                self.store.append(step.users)
            if step.decision:
                self.store.decide(step.decision)
            if self.outlet is None and (step.users or step.decision):
                self.store.notes.unlogged = True
            self.store.put_offsets(step.offsets)

    def ingest(self, batch: ProfileBatch) -> None:
        self.commit(self.prepare(self.store.layout.users(batch, self.clock.now_ms())))

    def prepare(self, users: Users) -> Step:
        """The step for arriving records: those that take effect, with their memberships."""
        users, outcomes = self.admit(users)
        users.set_published(score(self.store.model, users.levels, users.scaled_from).rows)
        return Step(users, outcomes=outcomes)

    def admit(self, users: Users) -> tuple[Users, Counter[str]]:
        """Each user's last record that takes effect, and what became of all of them."""
        verdicts = self._freshness.judge(users.records, self.store.find, self.clock.now_ms())
        users = users.where(verdicts == Verdict.ACCEPTED)
        profiles = int(np.count_nonzero(users.records["kind"] == PROFILE))
        return users.latest(), Counter(
            accepted=profiles,
            erased=len(users) - profiles,
            stale=int(np.count_nonzero(verdicts == Verdict.STALE)),
            suppressed=int(np.count_nonzero(verdicts == Verdict.SUPPRESSED)),
        )

    def decide(self, decision: Decision) -> None:
        catalogue = replace(decision.catalogue, serial=self.store.catalogue.serial + 1)
        self.commit(Step(decision=Decision(catalogue, decision.model)))

    def replay(self, users: Users) -> None:
        """Store records from the changelog, where they were judged and published already."""
        self._freshness.note(users.records)
        self.store.append(users.latest())
        self.metrics.records.labels("replayed").inc(len(users))

    def rejected(self, reasons: Iterable[tuple[str, str]]) -> None:
        """Note where each unreadable message was, and why."""
        now_ms, count = self.clock.now_ms(), 0
        for count, (where, reason) in enumerate(reasons, 1):  # noqa: B007
            self._warn(where=where, reason=reason)
            self.rejects.append({"at_ms": now_ms, "where": where, "reason": reason})
        self.metrics.records.labels("rejected").inc(count)

    def snapshot(self) -> Snapshot:
        """What refinement needs of this worker's folded users."""
        store = self.store
        audience = store.users * store.layout.homes / max(len(store.facts.served), 1)
        return Snapshot(store.summary.tree.points(), store.sample(SAMPLE_USERS / max(audience, 1)))
