"""The commit order, for every step that changes users or the model here first.

1. The publisher makes the step durable in Kafka: memberships, changelog and offsets, in one
   transaction. Without Kafka there is no publisher.
2. One SQLite transaction journals the same records with the same offsets.

A crash between the two leaves the state behind its changelog, never ahead, and the worker reads
the difference back before it consumes anything.

Other writes need no such order. What is read from the changelog or the control topic is in Kafka
already, maintenance only rearranges what is stored, and `fit` refuses a state that follows Kafka.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from cordstream.clock import Clock
from cordstream.compiled import Array
from cordstream.config import Config
from cordstream.metrics import Metrics
from cordstream.model.catalogue import Decision
from cordstream.model.model import score
from cordstream.model.snapshot import SAMPLE_USERS, Snapshot
from cordstream.node.admission import Gate
from cordstream.node.pace import Pace
from cordstream.profiles.pseudonyms import with_pseudonyms
from cordstream.records.keys import KeyIndex, identities_of
from cordstream.records.record import expire, is_erasure, is_profile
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

    def add(self, users: Users) -> None:
        """They replace what the step already has of the same users."""
        self.users = Users.concatenate([self.users, users]).latest() if self.users else users


Commit = Callable[[Step], None]


class Pipeline:
    def __init__(self, store: Writer, config: Config, clock: Clock, metrics: Metrics) -> None:
        self.store, self.config, self.clock, self.metrics = store, config, clock, metrics
        self.gate, self.pace = Gate(store, clock), Pace(clock)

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
        if (key := self.config.pseudonym_key) and (erases := batch.kinds != PROFILE).any():
            ids, rows = with_pseudonyms(batch.ids, erases, key)
            batch = dataclasses.replace(batch[rows], ids=ids)
        return self.store.layout.users(batch, self.clock.now_ms())

    def prepare(self, users: Users) -> Step:
        self.admit(step := Step(), users)
        return step

    def admit(self, step: Step, users: Users) -> None:
        """Extend a step with those arriving records that take effect."""
        users, outcomes = self.gate.admit(users, partial(self.present, step))
        step.add(self.scored(users))
        step.outcomes.update(outcomes)

    def scored(self, users: Users) -> Users:
        """Admitted records, made ready to publish."""
        users.set_published(score(self.store.model, users.levels, users.scaled_from).rows)
        if self.config.pseudonym_key and (unknown := is_erasure(users.records)).any():
            # An erased id that was never stored may be the real one, and must not be published.
            unknown[unknown] = ~is_profile(self.store.find(users.identities[unknown]))
            return users.without_ids(unknown)
        return users

    def present(self, step: Step, keys: Array) -> Array:
        """Identities' records as they will be after this step. An expired profile is none."""
        records = self.store.find(keys)
        expire(records, is_profile(records) & ~self.store.alive(records, self.clock.now_ms()))
        if step.users:
            rows = KeyIndex.of_rows(step.users.identities).get(keys)
            records[rows >= 0] = step.users.records[rows[rows >= 0]]
        return records

    def named(self, step: Step, users: Users) -> Users:
        """The same users. A profile that lacks its id gets it from this step or from the state."""
        nameless = is_profile(users.records) & (users.ids.sizes == 0)
        addresses = self.store.addresses.of(users.records[nameless]).tolist()
        if not addresses:
            return users
        stored = [self.store.read(address, address + 1)[0] for address in addresses]
        known = Users.concatenate([*stored, *filter(None, [step.users])])
        records = users.records[nameless]
        ids = known.ids[KeyIndex.of_rows(known.identities).get(identities_of(records))]
        records["id_size"] = ids.sizes
        return Users.concatenate([users[~nameless], Users(records, ids)])

    def prepare_decision(self, decision: Decision) -> Step:
        catalogue = replace(decision.catalogue, serial=self.store.catalogue.serial + 1)
        return Step(decision=Decision(catalogue, decision.model))

    def replay(self, users: Users) -> None:
        """Store records from the changelog, where they were judged and published already."""
        self.gate.note(users.records)
        self.store.append(users.latest())
        self.metrics.records.labels("replayed").inc(len(users))

    def snapshot(self) -> Snapshot:
        """What refinement needs of this worker's folded users."""
        store = self.store
        audience = store.users * store.layout.homes / max(len(store.serving.served), 1)
        return Snapshot(store.summary.tree.points(), store.sample(SAMPLE_USERS / max(audience, 1)))
