"""A worker's click events: count its own users', and send the others' home."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from cordstream.cluster.changelog import LogBatch
from cordstream.compiled import Array
from cordstream.node.opening import event_settings
from cordstream.node.pipeline import Pipeline, Step
from cordstream.profiles.counter import EventCounter
from cordstream.records.clicks import count_views
from cordstream.records.keys import KeyIndex
from cordstream.records.record import is_profile, make_absent
from cordstream.records.users import Users
from cordstream.schema.batch import Rejection
from cordstream.transports.kafka.interface import Outgoing
from cordstream.wire.events import EventDecoder

_FORWARDED_BYTES = 400_000


class Clicks:
    def __init__(self, pipeline: Pipeline, homes_topic: str, owned: Array) -> None:
        self._pipeline, self._store = pipeline, pipeline.store
        self._homes_topic, self._owned = homes_topic, owned
        settings, schema = event_settings(pipeline.config, pipeline.store), pipeline.store.schema
        self._decoder, self._counter = (
            EventDecoder(settings, schema),
            EventCounter(settings, schema),
        )

    def add(self, step: Step, values: Sequence[bytes | None], sent: Array) -> list[Rejection]:
        """Extend a step with what these messages change."""
        layout, now_ms = self._store.layout, self._pipeline.clock.now_ms()
        events, rejections = self._decoder.decode(values, sent, now_ms)
        homes = layout.home(layout.identities(events.users))
        own = self._owned[homes]
        for home in np.unique(homes[~own]).tolist():
            step.messages += self._forward(home, events.places[homes == home], values, sent)
        step.outcomes.update(
            forwarded=int(np.count_nonzero(~own)),
            skipped=len(values) - len(events) - len(rejections),
        )
        if own.any():
            fetch = self._present(step.users, now_ms)
            counted = self._pipeline.prepare(
                count_views(self._counter, layout, events[own], fetch, now_ms)
            )
            parts = [users for users in (step.users, counted.users) if users is not None]
            step.users = Users.concatenate(parts).latest()
            step.outcomes.update(counted.outcomes)
        return rejections

    def _present(self, unsaved: Users | None, now_ms: int) -> Callable[[Array], Array]:
        def fetch(keys: Array) -> Array:
            records = self._store.find(keys)
            make_absent(records, is_profile(records) & ~self._store.alive(records, now_ms))
            if unsaved:
                rows = KeyIndex.of_rows(unsaved.identities).get(keys)
                records[rows >= 0] = unsaved.records[rows[rows >= 0]]
            return records

        return fetch

    def _forward(
        self, home: int, places: Array, values: Sequence[bytes | None], sent: Array
    ) -> Iterator[Outgoing]:
        sizes = np.cumsum([len(values[place] or b"") + 16 for place in places.tolist()])
        for part in np.split(places, np.flatnonzero(np.diff(sizes // _FORWARDED_BYTES)) + 1):
            clicks = msgspec.msgpack.encode(
                [[values[i] for i in part.tolist()], sent[part].tolist()]
            )
            batch = msgspec.msgpack.encode(LogBatch("clicks", records=clicks))
            yield Outgoing(self._homes_topic, [None], [batch], home)
