"""Turning one poll of a worker's input into a step."""

from collections.abc import Collection, Iterator

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.daemon.cluster import changelog
from cordstream.daemon.cluster.outlet import split
from cordstream.daemon.cluster.session import Session
from cordstream.daemon.pipeline import Pipeline, Step
from cordstream.records.users import Users
from cordstream.schema.batch import Rejection
from cordstream.transports.dead_letters import dead_letter
from cordstream.transports.kafka.interface import Outgoing, Records
from cordstream.wire.profiles import ProfileDecoder


class Intake:
    def __init__(self, pipeline: Pipeline, session: Session, homes: Collection[int]) -> None:
        self._pipeline, self._session, self._layout = pipeline, session, pipeline.store.layout
        self._names, self._decoder = session.names, ProfileDecoder(self._layout.schema)
        self._owned = np.isin(np.arange(self._layout.homes), list(homes))
        self._clicks = None
        if self._names.events:
            from cordstream.daemon.cluster.clicks import Clicks  # it loads pyarrow

            self._clicks = Clicks(pipeline, self._names.homes, self._owned)

    def owns(self, users: Users) -> Array:
        return np.asarray(self._owned[self._layout.home(users.records)])

    def step(self, polled: dict[str, Records]) -> Step:
        names, now_ms = self._names, self._pipeline.clock.now_ms()
        forwarded = polled[names.homes].values if names.homes in polled else []
        entries = [changelog.decode_entry(value) for value in forwarded if value]
        parts = [self._session.users(entry) for entry in entries if entry.kind == "change"]
        dead: list[Outgoing] = []
        if records := polled.get(names.profiles):
            batch, rejections = self._decoder.decode(
                records.values, now_ms, records.keys, records.timestamps
            )
            parts.append(self._layout.users(batch, now_ms))
            dead += self._dead_letters(names.profiles, records, rejections)
        step = self._profiles(parts)
        if self._clicks:
            for entry in (entry for entry in entries if entry.kind == "clicks"):
                values, sent = msgspec.msgpack.decode(entry.records)
                self._clicks.add(step, values, np.array(sent))
            if names.events and (records := polled.get(names.events)):
                rejections = self._clicks.add(step, records.values, records.timestamps)
                dead += self._dead_letters(names.events, records, rejections)
        step.messages += dead
        return step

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
        for home, part in split(users, self._layout.homes):
            entries = changelog.entries("change", part, self._layout, self._session.layout_name)
            values = list(map(msgspec.msgpack.encode, entries))
            yield Outgoing(self._names.homes, [None] * len(values), values, home)

    def _dead_letters(
        self, topic: str, records: Records, rejections: list[Rejection]
    ) -> list[Outgoing]:
        origins = [records.origin(place) for place, _ in rejections]
        self._pipeline.rejected(
            (f"{topic}[{origin.partition}]@{origin.offset}", reason)
            for origin, (_, reason) in zip(origins, rejections, strict=True)
        )
        return [dead_letter(self._names, topic, records, *rejection) for rejection in rejections]
