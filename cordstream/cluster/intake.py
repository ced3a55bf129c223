"""Turning one poll of a worker's input into a step."""

from collections.abc import Collection, Iterator

import msgspec
import numpy as np

from cordstream.cluster import changelog
from cordstream.cluster.connection import Connection
from cordstream.compiled import Array
from cordstream.node.pipeline import Step
from cordstream.node.role import RoleContext
from cordstream.records.users import Users
from cordstream.schema.batch import Rejection
from cordstream.transports.dead_letters import dead_letter
from cordstream.transports.kafka.interface import Outgoing, Records, RefusedError
from cordstream.wire.profiles import ProfileDecoder


class Intake:
    def __init__(
        self, context: RoleContext, connection: Connection, homes: Collection[int]
    ) -> None:
        pipeline, self._monitor, self._shared = context.pipeline, context.monitor, connection.shared
        self._pipeline, self._layout = pipeline, pipeline.store.layout
        self._names, self._decoder = connection.names, ProfileDecoder(self._layout.schema)
        self._owned = np.isin(np.arange(self._layout.homes), list(homes))
        self._clicks = None
        if self._names.events:
            from cordstream.cluster.clicks import Clicks  # it loads pyarrow

            self._clicks = Clicks(pipeline, self._names.homes, self._owned)

    def owns(self, users: Users) -> Array:
        return np.asarray(self._owned[self._layout.home(users.records)])

    def step(self, polled: dict[str, Records]) -> Step:
        names, now_ms = self._names, self._pipeline.clock.now_ms()
        forwarded = polled[names.homes].values if names.homes in polled else []
        batches = [changelog.decode_batch(value) for value in forwarded if value]
        parts = [self._shared.users(batch) for batch in batches if batch.kind == "change"]
        dead: list[Outgoing] = []
        if records := polled.get(names.profiles):
            profiles, rejections = self._decoder.decode(
                records.values, now_ms, records.keys, records.timestamps
            )
            parts.append(self._layout.users(profiles, now_ms))
            dead += self._dead_letters(names.profiles, records, rejections)
        step = self._profiles(parts)
        for batch in (batch for batch in batches if batch.kind != "change"):
            self._count_forwarded(step, batch)
        if self._clicks and names.events and (records := polled.get(names.events)):
            rejections = self._clicks.add(step, records.values, records.timestamps)
            dead += self._dead_letters(names.events, records, rejections)
        step.messages += dead
        return step

    def _count_forwarded(self, step: Step, batch: changelog.LogBatch) -> None:
        """Stop rather than commit past clicks that this worker cannot count."""
        values, sent = msgspec.msgpack.decode(batch.records)
        if not self._clicks or self._clicks.add(step, values, np.array(sent)):
            raise RefusedError(
                "another worker has forwarded clicks that this one's config cannot read. Give it "
                "the same kafka.events and [events] as the others, and start it again"
            )

    def _profiles(self, parts: list[Users]) -> Step:
        if not parts:
            return Step()
        users = parts[0] if len(parts) == 1 else Users.concatenate(parts)
        own = self.owns(users)
        step = self._pipeline.prepare(users.where(own))
        step.messages += self._forward(users[~own])
        step.outcomes["forwarded"] = int(np.count_nonzero(~own))
        return step

    def _forward(self, users: Users) -> Iterator[Outgoing]:
        """Producers may partition as they like: a user read by the wrong worker is sent home."""
        for home, part in changelog.split(users, self._layout.homes):
            batches = changelog.batches("change", part, self._layout, self._shared.layout_name)
            values = list(map(msgspec.msgpack.encode, batches))
            yield Outgoing(self._names.homes, [None] * len(values), values, home)

    def _dead_letters(
        self, topic: str, records: Records, rejections: list[Rejection]
    ) -> list[Outgoing]:
        origins = [records.origin(place) for place, _ in rejections]
        self._monitor.rejected(
            (f"{topic}[{origin.partition}]@{origin.offset}", reason)
            for origin, (_, reason) in zip(origins, rejections, strict=True)
        )
        return [dead_letter(self._names, topic, records, *rejection) for rejection in rejections]
