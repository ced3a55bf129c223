"""The commit order, for every step that changes users or the model here first.

1. The publisher makes the step durable in Kafka: memberships, changelog and offsets, in one
   transaction. Without Kafka there is no publisher.
2. One SQLite transaction journals the same records with the same offsets.

A crash between the two leaves the state behind its changelog, never ahead, and the worker reads
the difference back before it consumes anything.

Other writes need no such order. What is read from the changelog or the control topic is in Kafka
already, maintenance only rearranges what is stored, and `fit` refuses a state that follows Kafka.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from cordstream.clock import Clock
from cordstream.config import Config
from cordstream.metrics import Metrics
from cordstream.model.catalogue import Decision
from cordstream.model.model import score
from cordstream.model.snapshot import SAMPLE_USERS, Snapshot
from cordstream.records.precedence import Admission, Freshness
from cordstream.records.record import count_removals
from cordstream.records.users import Users
from cordstream.schema.batch import ProfileBatch
from cordstream.store.writer import Writer
from cordstream.transports.kafka.interface import Offsets, Outgoing


@dataclass
class Step:
    users: Users | None = None  # at most one record each, scored under the model in use
    decision: Decision | None = None
    messages: list[Outgoing] = field(default_factory=list)  # for other Kafka topics
    offsets: Offsets = field(default_factory=dict)  # of the input, if this step read any
    outcomes: Counter[str] = field(default_factory=Counter)


Commit = Callable[[Step], None]


class Pipeline:
    def __init__(self, store: Writer, config: Config, clock: Clock, metrics: Metrics) -> None:
        self.store, self.config, self.clock, self.metrics = store, config, clock, metrics
        self._freshness = Freshness(store.progress.newest_ms, store.suppressed_keys())

    def commit(self, step: Step, publish: Commit | None = None) -> None:
        if publish:
            publish(step)
        self.save(step, published=publish is not None)
        for outcome, count in step.outcomes.items():
            self.metrics.records.labels(outcome).inc(count)
        self.store.fold_overflow()

    def save(self, step: Step, published: bool) -> None:
        with self.store.transaction():
            if step.users:
                self.store.append(step.users)
            if step.decision:
                self.store.decide(step.decision)
            if not published and (step.users or step.decision):
                self.store.progress.changed_without_kafka()
            self.store.put_offsets(step.offsets)

    def users_of(self, batch: ProfileBatch) -> Users:
        return self.store.layout.users(batch, self.clock.now_ms())

    def prepare(self, users: Users) -> Step:
        """The step for arriving records: those that take effect, with their memberships."""
        users, outcomes = self.admit(users)
        users.set_published(score(self.store.model, users.levels, users.scaled_from).rows)
        return Step(users, outcomes=outcomes)

    def prepare_decision(self, decision: Decision) -> Step:
        catalogue = replace(decision.catalogue, serial=self.store.catalogue.serial + 1)
        return Step(decision=Decision(catalogue, decision.model))

    def admit(self, users: Users) -> tuple[Users, Counter[str]]:
        """Each user's last record that takes effect, and what became of all of them."""
        admissions = self._freshness.judge(users.records, self.store.find, self.clock.now_ms())
        users = users.where(admissions == Admission.ACCEPTED)
        erased = count_removals(users.records)
        return users.latest(), Counter(
            accepted=len(users) - erased,
            erased=erased,
            stale=int(np.count_nonzero(admissions == Admission.STALE)),
            suppressed=int(np.count_nonzero(admissions == Admission.SUPPRESSED)),
        )

    def replay(self, users: Users) -> None:
        """Store records from the changelog, where they were judged and published already."""
        self._freshness.note(users.records)
        self.store.append(users.latest())
        self.metrics.records.labels("replayed").inc(len(users))

    def snapshot(self) -> Snapshot:
        """What refinement needs of this worker's folded users."""
        store = self.store
        audience = store.users * store.layout.homes / max(len(store.serving.served), 1)
        return Snapshot(store.summary.tree.points(), store.sample(SAMPLE_USERS / max(audience, 1)))
