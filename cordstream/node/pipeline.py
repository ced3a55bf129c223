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
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from cordstream.clock import Clock
from cordstream.compiled import Array
from cordstream.config import Config
from cordstream.metrics import Metrics
from cordstream.model.catalogue import Decision
from cordstream.model.snapshot import SAMPLE_USERS, Snapshot
from cordstream.node.admission import Gate
from cordstream.node.pace import Pace
from cordstream.profiles.pseudonyms import with_pseudonyms
from cordstream.records import stream_clock
from cordstream.records.keys import KeyIndex
from cordstream.records.leveller import Leveller
from cordstream.records.readers import Readers
from cordstream.records.record import expire, is_profile
from cordstream.records.stream_clock import Newest
from cordstream.records.upkeep import expiry_cutoff
from cordstream.records.users import Users
from cordstream.schema.batch import PROFILE, ProfileBatch
from cordstream.schema.events import Events
from cordstream.store.ledger import LedgerChange
from cordstream.store.writer import Writer
from cordstream.transports.kafka.interface import Offsets, Outgoing


@dataclass
class Step:
    users: Users | None = None  # at most one record each, scored under the model in use
    decision: Decision | None = None
    messages: list[Outgoing] = field(default_factory=list)  # for other Kafka topics
    forwarded: list[Events] = field(default_factory=list)  # for the homes of other workers
    newest: Newest = field(default_factory=list)  # of the views that it counts
    offsets: Offsets = field(default_factory=dict)  # of the input, if this step read any
    sizes: dict[int, object] = field(default_factory=dict)  # of the audiences, by home
    totals: dict[int, LedgerChange] = field(default_factory=dict)  # of the campaigns, by home
    outcomes: Counter[str] = field(default_factory=Counter)

    def add(self, users: Users) -> None:
        """They replace what the step already has of the same users."""
        self.users = Users.concatenate([self.users, users]).latest() if self.users else users


Commit = Callable[[Step], None]


class Pipeline:
    def __init__(self, store: Writer, config: Config, clock: Clock, metrics: Metrics) -> None:
        self.store, self.config, self.clock, self.metrics = store, config, clock, metrics
        self.gate, self.pace = Gate(store, clock), Pace(clock)
        self._leveller: tuple[object, Leveller] | None = None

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
            for home, sizes in step.sizes.items():
                self.store.put_blob(f"sizes/{home}", sizes)
            for home, change in step.totals.items():
                self.store.ledger.apply(home, change)
            if not published and (step.users or step.decision or step.totals):
                self.store.progress.changed_without_kafka()
            if step.newest:
                self.store.progress.saw_views(step.newest)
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
        if self.store.layout.counters:  # then any user may have links, and views to forget
            with self.readers(step) as readers:
                readers.add_records(users)
            return
        users, outcomes = self.gate.admit(users, partial(self._present_records, step))
        step.add(self.scored(users))
        step.outcomes.update(outcomes)

    def count(self, step: Step, events: Events) -> None:
        """Extend a step with what these events change. The state must have counters."""
        with self.readers(step) as readers:
            readers.add_events(events)

    @contextmanager
    def readers(self, step: Step, leveller: Leveller | None = None) -> Iterator[Readers]:
        """What is done with them becomes part of the step."""
        store, now_ms = self.store, self.clock.now_ms()
        owned = np.bincount(np.array(store.serving.served, int), minlength=store.layout.homes) > 0
        readers = Readers(
            store.layout,
            store.topics,
            leveller or self.leveller,
            now_ms,
            partial(self.present, step),
            None if owned.all() else owned,
            self.expired_s(),
        )
        yield readers
        step.newest = stream_clock.merged(step.newest, readers.histories.newest)
        stream_ms = self.stream_ms(step.newest, readers.size)
        step.add(self.scored(readers.users(stream_ms)))
        step.forwarded += readers.forwarded
        step.outcomes.update(readers.outcomes)

    @property
    def leveller(self) -> Leveller:
        store = self.store
        made_for = store.progress.counting, store.layout
        if self._leveller is None or self._leveller[0] != made_for:
            settings = store.progress.counting.as_events(store.topics.former_names)
            self._leveller = made_for, Leveller(settings, store.schema)
        return self._leveller[1]

    def expired_s(self) -> float:
        """Where no daemon has watched the clock, as in a `fit`, it is believed."""
        serving, now_ms = self.store.serving, self.clock.now_ms()
        watched = serving.trusted_ms > 0
        return (
            self.store.expired_s(now_ms) if watched else expiry_cutoff(now_ms, serving.expire_after)
        )

    def stream_ms(self, unsaved: Newest | None = None, least_readers: int = 0) -> int:
        store = self.store
        newest = stream_clock.merged(store.progress.newest_views, unsaved or [])
        readers = max(self._audience(), least_readers)
        return stream_clock.stream_time(newest, int(readers), self.clock.now_ms())

    def _audience(self) -> float:
        """About how many users all the workers have."""
        store = self.store
        return store.users * store.layout.homes / max(len(store.serving.served), 1)

    def scored(self, users: Users) -> Users:
        scored, matcher = self.store.scored(users.records, self.clock.now_ms()), self.store.matcher
        users.set_published(scored.rows)
        users.records["audiences"] = matcher.stamps(scored) if matcher else 0
        return users

    def present(self, step: Step, keys: Array) -> Users:
        """Identities' records and texts, as they will be after this step."""
        stored = self.store.find_users(keys)
        if not step.users:
            return stored
        rows = KeyIndex.of_rows(step.users.identities).get(keys)
        unsaved = step.users[rows[rows >= 0]]
        order = np.where(rows >= 0, len(keys) + np.cumsum(rows >= 0) - 1, np.arange(len(keys)))
        return Users.concatenate([stored, Users(unsaved.records, unsaved.texts.compact())])[order]

    def _present_records(self, step: Step, keys: Array) -> Array:
        """An expired profile is none."""
        records = self.present(step, keys).records if step.users else self.store.find(keys)
        expire(records, is_profile(records) & ~self.store.alive(records, self.clock.now_ms()))
        return records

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
        share = SAMPLE_USERS / max(self._audience(), 1)
        return Snapshot(store.summary.tree.points(), store.sample(share))
