"""Turning one poll of a worker's input into a step."""

from collections.abc import Collection
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from cordstream.cluster.connection import Connection
from cordstream.compiled import Array
from cordstream.node.pipeline import Step
from cordstream.node.role import RoleContext
from cordstream.records.recovery import both_counted, recovered
from cordstream.records.users import Users
from cordstream.schema.batch import Rejection
from cordstream.transports.dead_letters import dead_letter
from cordstream.transports.kafka.interface import Origin, Records, RefusedError
from cordstream.wire.batches import Kind, LogBatch, RawEvents, decode_batch
from cordstream.wire.profiles import ProfileDecoder

if TYPE_CHECKING:
    from cordstream.cluster.clicks import Clicks


class Intake:
    def __init__(
        self, context: RoleContext, connection: Connection, homes: Collection[int]
    ) -> None:
        pipeline, store = context.pipeline, context.pipeline.store
        self._pipeline, self._layout, self._monitor = pipeline, store.layout, context.monitor
        self._connection, self._names = connection, connection.names
        self._decoder = ProfileDecoder(store.schema, store.topics.former_names)
        self._owned = np.isin(np.arange(self._layout.homes), list(homes))
        self._clicks = None
        if self._names.events:
            from cordstream.cluster.clicks import Clicks  # it loads pyarrow

            self._clicks = Clicks(pipeline, connection, self._owned)

    def owns(self, users: Users) -> Array:
        return np.asarray(self._owned[self._layout.home(users.records)])

    def step(self, polled: dict[str, Records]) -> Step:
        """What was forwarded comes first, since it was read from the input earlier."""
        names, step = self._names, Step()
        forwarded = filter(None, polled[names.homes].values if names.homes in polled else ())
        for kind, batches in groupby(map(decode_batch, forwarded), attrgetter("kind")):
            self._add_forwarded(step, kind, list(batches))
        if records := polled.get(names.profiles):
            self._add_profiles(step, self._decode_profiles(step, records))
        if self._clicks and names.events and (records := polled.get(names.events)):
            self._reject(step, names.events, records, self._clicks.add_records(step, records))
        return step

    def _add_forwarded(self, step: Step, kind: Kind, batches: list[LogBatch]) -> None:
        if kind == "views":
            self._required_clicks().add_forwarded(step, batches)
        elif kind == "clicks":
            for batch in batches:
                self._add_raw_events(step, batch)
        elif kind == "recovered":
            self._recover(step, self._users(batches))
        else:
            self._add_profiles(step, self._users(batches))

    def _users(self, batches: list[LogBatch]) -> Users:
        return Users.concatenate([self._connection.shared.users(batch) for batch in batches])

    def _required_clicks(self) -> "Clicks":
        """Stop rather than commit past clicks that this worker cannot count."""
        if self._clicks is None:
            raise RefusedError(
                "another worker has forwarded clicks that this one's config cannot read. Give it "
                "the same kafka.events and [events] as the others, and start it again"
            )
        return self._clicks

    def _add_raw_events(self, step: Step, batch: LogBatch) -> None:
        raw = msgspec.msgpack.decode(batch.records, type=RawEvents)
        keys, nowhere = raw.keys or [None] * len(raw.values), Origin(-1, -1, [])
        records = Records(keys, raw.values, np.array(raw.sent), lambda _: nowhere)
        rejections = self._required_clicks().add_records(step, records, replayed=bool(raw.keys))
        self._reject(step, str(self._names.events), records, rejections)

    def _recover(self, step: Step, users: Users) -> None:
        pipeline, users = self._pipeline, users.latest()
        since = pipeline.present(step, users.identities)
        counted = both_counted(users.records, since)
        counter = self._required_clicks().counting.counter if counted.any() else None
        users = pipeline.named(step, recovered(users, since, counter))
        pipeline.gate.note(users.records)
        step.add(pipeline.scored(users))

    def _decode_profiles(self, step: Step, records: Records) -> Users:
        profiles, rejections = self._decoder.decode(
            records.values, self._pipeline.clock.now_ms(), records.keys, records.timestamps
        )
        if rejections:  # they may name a topic that another worker has only just added
            self._connection.shared.catch_up()
        self._reject(step, self._names.profiles, records, rejections)
        return self._pipeline.users_of(profiles)

    def _add_profiles(self, step: Step, users: Users) -> None:
        """Producers may partition as they like: a user read by the wrong worker is sent home."""
        own = self.owns(users)
        self._pipeline.admit(step, users.where(own))
        step.messages += self._connection.send_home("change", users[~own])
        step.outcomes["forwarded"] += int(np.count_nonzero(~own))

    def _reject(
        self, step: Step, topic: str, records: Records, rejections: list[Rejection]
    ) -> None:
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
