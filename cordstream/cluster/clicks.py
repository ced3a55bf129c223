"""A worker's click events: count its own users', and send the others' home."""

from collections.abc import Iterator

import msgspec
import numpy as np

from cordstream.cluster.changelog import rows_per_batch
from cordstream.cluster.connection import Connection
from cordstream.compiled import Array
from cordstream.node.counting import Counting
from cordstream.node.pipeline import Pipeline, Step
from cordstream.profiles.events import ERASURE, Events
from cordstream.schema.batch import Rejection
from cordstream.schema.texts import Texts
from cordstream.transports.kafka.interface import Outgoing, Records
from cordstream.wire.batches import LogBatch

# Events are forwarded as decoded, so that the receiver's own rules cannot skip them.
_FORWARDED = np.dtype(
    [("topics", "<i4"), ("ts", "<i8"), ("weights", "<f4"), ("marks", "<u4"), ("id_size", "<u2")]
)
_COLUMNS = ("topics", "ts", "weights", "marks")


class Clicks:
    def __init__(self, pipeline: Pipeline, connection: Connection, owned: Array) -> None:
        self._pipeline, self._layout = pipeline, pipeline.store.layout
        self._connection, self._owned, self.counting = connection, owned, Counting(pipeline)

    def add_records(self, step: Step, records: Records, replayed: bool = False) -> list[Rejection]:
        """Extend a step with what these messages change."""
        values, sent, now_ms = records.values, records.timestamps, self._pipeline.clock.now_ms()
        decoder, unknown = self.counting.decoder, self.counting.decoder.unknown_labels
        events, rejections = decoder.decode(values, sent, now_ms, records.keys)
        if decoder.unknown_labels > unknown:  # another worker may only just have added that topic
            self._connection.shared.catch_up()
        step.outcomes["skipped"] += len(values) - len(np.unique(events.places)) - len(rejections)
        if replayed:
            np.minimum(events.ts, np.where(sent > 0, sent, now_ms)[events.places], out=events.ts)
        homes = self._layout.home(self._layout.identities(events.users))
        own = self._owned[homes]
        for home in np.unique(homes[~own]).tolist():
            step.messages += self._forward(home, events[homes == home])
        step.outcomes["forwarded"] += int(np.count_nonzero(~own))
        if own.any():
            self.counting.count(step, events if own.all() else events[own])
        return rejections

    def add_forwarded(self, step: Step, batches: list[LogBatch]) -> None:
        self.counting.count(step, Events.concatenate([self._received(batch) for batch in batches]))

    def _forward(self, home: int, events: Events) -> Iterator[Outgoing]:
        connection = self._connection
        size = rows_per_batch(_FORWARDED.itemsize, events.users, connection.most_bytes)
        for part in (events[start : start + size] for start in range(0, len(events), size)):
            rows = np.empty(len(part), _FORWARDED)
            rows["id_size"] = part.users.sizes
            for column in _COLUMNS:
                rows[column] = getattr(part, column)
            ids = part.users.packed().tobytes()
            batch = LogBatch("views", connection.shared.layout_name, rows.tobytes(), ids, len(part))
            yield Outgoing(connection.names.homes, [None], [msgspec.msgpack.encode(batch)], home)

    def _received(self, batch: LogBatch) -> Events:
        """Views of a topic that has been removed since are left out."""
        shared, rows = self._connection.shared, np.frombuffer(batch.records, _FORWARDED)
        change = shared.change(shared.layout(batch.layout))
        places = np.full(len(change.old), -1, np.int32)
        places[change.sources] = change.kept
        erases = rows["topics"] == ERASURE
        topics = np.where(erases, ERASURE, places[rows["topics"] * ~erases])
        users, order = Texts.from_packed(batch.ids, rows["id_size"]), np.arange(len(rows))
        events = Events(users, topics, rows["ts"], rows["weights"], rows["marks"], order)
        return events[erases | (topics >= 0)]
