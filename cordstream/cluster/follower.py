"""Reading homes' changelogs into the state: a worker until it has caught up, a replica for ever."""

from collections.abc import Iterable, Iterator

import msgspec

from cordstream.cluster.connection import Connection
from cordstream.node.pipeline import Pipeline
from cordstream.node.role import Polled
from cordstream.records.users import Users
from cordstream.store.ledger import LedgerChange
from cordstream.transports.kafka.interface import Partition, Records, RefusedError
from cordstream.transports.kafka.topics import REATTACH
from cordstream.wire.batches import LogBatch, decode_batch

_BATCHES_AT_ONCE = 48  # or bookmarks
_Logged = tuple[int, int, LogBatch]  # a home, a number and its batch


class Follower:
    def __init__(self, pipeline: Pipeline, connection: Connection, homes: Iterable[int]) -> None:
        self._pipeline, self._store, self.connection = pipeline, pipeline.store, connection
        self._topic = connection.names.changelog
        self._logs = {home: self._store.progress.log_of(home) for home in homes}
        partitions = [(self._topic, home) for home in self._logs]
        earliest = connection.admin.earliest(partitions)
        self._ends = connection.admin.latest(partitions, stable=False)
        self.positions: dict[Partition, int] = {
            at: max(self._logs[at[1]].offset, earliest[at]) for at in partitions
        }
        for at, position in self.positions.items():
            if position > self._ends[at]:
                raise RefusedError(
                    f"Kafka has lost the end of {at[0]}, partition {at[1]}. {REATTACH}"
                )
        self._consumer = connection.clients.consumer()
        self._consumer.read_from(self.positions)

    @property
    def remaining(self) -> int:
        """Records up to where the logs ended when this follower began."""
        return sum(max(end - self.positions[at], 0) for at, end in self._ends.items())

    def poll(self, timeout_s: float) -> Polled:
        polled = self._consumer.poll(_BATCHES_AT_ONCE, timeout_s).get(self._topic)
        positions, store = self._consumer.positions(), self._store
        if polled or positions != self.positions:
            batches = list(self._batches(polled)) if polled else []
            with store.transaction():
                self._apply(batches)
                for (_, home), position in positions.items():
                    self._logs[home].read_from(position)
            self.positions = positions
            store.fold_overflow()
        if not self.remaining:
            self._serve([home for home, log in self._logs.items() if log.whole])
        behind = polled is not None and len(polled.keys) >= _BATCHES_AT_ONCE
        return Polled(waited=True, consumed=bool(polled), behind=behind)

    def _batches(self, records: Records) -> Iterator[_Logged]:
        """Whatever may fail on Kafka's side comes here, before the state is touched."""
        for i, (key, value) in enumerate(zip(records.keys, records.values, strict=True)):
            if value and key and key.isdigit():
                if (batch := decode_batch(value)).count:
                    self.connection.shared.layout(batch.layout)
                yield records.origin(i).partition, int(key), batch

    def _apply(self, batches: list[_Logged]) -> None:
        store, shared, now_ms = self._store, self.connection.shared, self._pipeline.clock.now_ms()
        parts: list[Users] = []
        for home, seq, batch in batches:
            log = self._logs[home]
            if seq <= log.seq:
                continue
            unreadable = batch.count and shared.lacks_a_rename(batch)
            if seq != log.seq + 1 or unreadable:
                self._replay(parts)
                store.drop_homes({home})
                log.miss_a_batch()
            wanted = not log.whole or batch.kind == "change"
            log.append(seq, batch.kind, batch.count, batch.removes, now_ms)
            if batch.kind == "totals":
                store.ledger.apply(home, msgspec.msgpack.decode(batch.records, type=LedgerChange))
            if batch.count and wanted and not unreadable:
                parts.append(shared.users(batch))
                if self.remaining:  # another worker has been here, so we know less than it did
                    store.serving.stop_serving([home])
        self._replay(parts)

    def _replay(self, parts: list[Users]) -> None:
        if parts:
            self._pipeline.replay(Users.concatenate(parts))
            parts.clear()

    def _serve(self, homes: list[int]) -> None:
        if sorted(homes) != self._store.serving.served:
            with self._store.transaction():
                self._store.serving.serve(homes)

    def close(self) -> None:
        self._consumer.close()
