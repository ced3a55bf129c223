"""Turning one poll of a worker's input into a step."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np

from cordstream.cluster.agreement import OutdatedError
from cordstream.cluster.connection import Connection
from cordstream.compiled import Array
from cordstream.node.crediting import add_totals, credit
from cordstream.node.pipeline import Step
from cordstream.node.role import RoleContext
from cordstream.records.recovery import recovered
from cordstream.records.users import Users
from cordstream.schema.batch import Rejection
from cordstream.schema.events import Events
from cordstream.schema.outcomes import Outcomes
from cordstream.store.ledger import LedgerChange
from cordstream.store.reshaping import reshape
from cordstream.transports.dead_letters import dead_letter
from cordstream.transports.kafka.interface import Origin, Records, RefusedError
from cordstream.transports.registry import with_frames
from cordstream.wire.batches import Kind, LogBatch, RawEvents, decode_batch, decode_events
from cordstream.wire.keys import NEEDS_REGISTRY, is_framed
from cordstream.wire.outcomes import decode_outcomes, forwarded_outcomes
from cordstream.wire.profiles import ProfileDecoder


class Intake:
    def __init__(
        self, context: RoleContext, connection: Connection, homes: Collection[int]
    ) -> None:
        pipeline, store = context.pipeline, context.pipeline.store
        self._pipeline, self._layout, self._monitor = pipeline, store.layout, context.monitor
        self._connection, self._names, topics = connection, connection.names, store.topics
        self._decoder = ProfileDecoder(
            store.schema, topics.former_names, pipeline.config.consent.required
        )
        self._owned = np.isin(np.arange(self._layout.homes), list(homes))
        self._places = {name: t for t, name in enumerate(store.schema.names)}
        self._places |= {old: self._places[now] for old, now in topics.renamed.items()}
        self._adders: dict[str | None, Callable[[Step, Records], list[Rejection]]] = {
            self._names.profiles: self._add_profile_messages,
            self._names.events: self._add_events,
            self._names.outcomes: self._add_outcome_messages,
        }
        self._events = None
        if self._names.events:
            from cordstream.node.event_input import EventInput  # it loads pyarrow

            self._events = EventInput(pipeline.config, topics, context.monitor)

    def owns(self, users: Users) -> Array:
        return np.asarray(self._owned[self._layout.home(users.records)])

    def step(self, polled: dict[str, Records]) -> Step:
        """What was forwarded comes first, since it was read from the input earlier."""
        names, step = self._names, Step()
        inputs = {name: self._opened(name, polled[name]) for name in names.inputs if name in polled}
        forwarded = filter(None, polled[names.homes].values if names.homes in polled else ())
        for kind, batches in groupby(map(decode_batch, forwarded), attrgetter("kind")):
            self._add_forwarded(step, kind, list(batches))
        for name, (records, unreadable) in inputs.items():
            add = self._adders[name]
            self._reject(
                step, name, polled[name], [*(dict(add(step, records)) | dict(unreadable)).items()]
            )
        return step

    def _opened(self, topic: str, records: Records) -> tuple[Records, list[Rejection]]:
        """This comes before anything is changed, since the registry may be away."""
        if registry := self._connection.registry:
            return registry.opened(with_frames(records), topic == self._names.profiles)
        return records, []

    def _add_forwarded(self, step: Step, kind: Kind, batches: list[LogBatch]) -> None:
        if kind == "views":
            self._add_views(step, batches)
        elif kind == "clicks":
            for batch in batches:
                self._add_raw_events(step, batch)
        elif kind == "outcomes":
            for batch in batches:
                self._credit(step, forwarded_outcomes(batch))
        elif kind == "totals":
            for batch in batches:
                totals = msgspec.msgpack.decode(batch.records, type=LedgerChange).totals
                add_totals(self._pipeline, step, int(self._owned.argmax()), totals)
        elif kind == "recovered":
            self._recover(step, self._users(batches).latest())
        else:
            self._add_profiles(step, self._users(batches))

    def _users(self, batches: list[LogBatch]) -> Users:
        return Users.concatenate([self._connection.shared.users(batch) for batch in batches])

    def _add_views(self, step: Step, batches: list[LogBatch]) -> None:
        if not self._layout.counters:
            reshape(self._pipeline.store, self._layout.counting())
            raise OutdatedError("the first clicks have come")
        events = Events.concatenate([decode_events(batch, self._place_of) for batch in batches])
        self._pipeline.count(step, events)

    def _place_of(self, topic: str) -> int | None:
        if topic not in self._places:  # another worker may only just have added it
            self._connection.shared.catch_up()
        return self._places.get(topic)

    def _add_raw_events(self, step: Step, batch: LogBatch) -> None:
        raw = msgspec.msgpack.decode(batch.records, type=RawEvents)
        keys, nowhere = raw.keys or [None] * len(raw.values), Origin(-1, -1, [])
        records = Records(keys, raw.values, np.array(raw.sent), lambda _: nowhere)
        rejections = self._add_events(step, records, replayed=bool(raw.keys))
        self._reject(step, str(self._names.events), records, rejections)

    def _add_events(self, step: Step, records: Records, replayed: bool = False) -> list[Rejection]:
        if self._events is None:  # stop, rather than commit past them
            raise RefusedError(
                "another worker has forwarded clicks that this one's config cannot read. Give it "
                "the same kafka.events and [events] as the others, and start it again"
            )
        sent, unknown = records.timestamps, self._events.unknown_labels
        events, rejections = self._events.decode(records.values, sent, records.keys)
        if self._events.unknown_labels > unknown:  # another worker may only just have added it
            self._connection.shared.catch_up()
        if replayed and (sent > 0).all():
            np.minimum(events.ts, sent[events.places], out=events.ts)
        self._pipeline.count(step, events)
        return rejections

    def _add_outcome_messages(self, step: Step, records: Records) -> list[Rejection]:
        known, events = self._pipeline.store.ledger.campaigns, self._pipeline.config.events
        outcomes, rejections = decode_outcomes(records.values, known, events)
        self._credit(step, outcomes)
        return rejections

    def _credit(self, step: Step, outcomes: Outcomes) -> None:
        for onward in credit(self._pipeline, step, outcomes):
            step.messages += self._connection.send_outcomes(onward)

    def _recover(self, step: Step, before: Users) -> None:
        pipeline, leveller = self._pipeline, self._pipeline.leveller
        users = recovered(before, pipeline.present(step, before.identities), leveller.rate)
        if self._layout.counters:
            leveller.level(users.records, pipeline.stream_ms())
        pipeline.gate.note(users.records)
        step.add(pipeline.scored(users))

    def _add_profile_messages(self, step: Step, records: Records) -> list[Rejection]:
        profiles, rejections = self._decoder.decode(
            records.values,
            self._pipeline.clock.now_ms(),
            records.keys,
            records.timestamps,
            skipped := Counter[str](),
        )
        self._monitor.skipped(skipped)
        if rejections:  # they may name a topic that another worker has only just added
            self._connection.shared.catch_up()
        self._add_profiles(step, self._pipeline.users_of(profiles))
        return rejections

    def _add_profiles(self, step: Step, users: Users) -> None:
        """Producers may partition as they like: a user read by the wrong worker is sent home."""
        own = self.owns(users)
        self._pipeline.admit(step, users.where(own))
        step.messages += self._connection.send_home("change", users[~own])
        step.outcomes["forwarded"] += int(np.count_nonzero(~own))

    def _reject(
        self, step: Step, topic: str, records: Records, rejections: Sequence[tuple[int, str]]
    ) -> None:
        if not rejections:
            return
        records = with_frames(records)  # so that a dead letter can be read without its headers
        if not self._connection.registry:
            rejections = [
                (at, f"the message {NEEDS_REGISTRY}" if is_framed(records.values[at]) else why)
                for at, why in rejections
            ]
        origins = [records.origin(place) for place, _ in rejections]
        self._monitor.rejected(
            (f"{topic}[{origin.partition}]@{origin.offset}", reason)
            for origin, (_, reason) in zip(origins, rejections, strict=True)
        )
        most_bytes = self._connection.most_bytes
        step.messages += [
            dead_letter(self._names, topic, records, place, reason, most_bytes)
            for place, reason in rejections
        ]
