"""Reading homes' changelogs into the state: a worker until it has caught up, a replica for ever."""

from collections.abc import Iterable

from cordstream.daemon.cluster.changelog import advance, decode_entry
from cordstream.daemon.cluster.session import Session
from cordstream.daemon.pipeline import Pipeline
from cordstream.records.users import Users
from cordstream.store.facts import LogPlace
from cordstream.transports.kafka.interface import Partition, Records, RefusedError
from cordstream.transports.kafka.topics import REATTACH

_ENTRIES_AT_ONCE = 24


class Follower:
    behind = False  # whether the last poll left records unread

    def __init__(self, pipeline: Pipeline, session: Session, homes: Iterable[int]) -> None:
        self._pipeline, self._store, self._session = pipeline, pipeline.store, session
        self._topic = session.names.changelog
        logs = self._store.notes.logs
        self._places = {home: logs.setdefault(home, LogPlace()) for home in homes}
        partitions = [(self._topic, home) for home in self._places]
        earliest = session.admin.earliest(partitions)
        self._ends = session.admin.latest(partitions, stable=False)
        self.positions: dict[Partition, int] = {
            at: max(self._places[at[1]].offset, earliest[at]) for at in partitions
        }
        for at, position in self.positions.items():
            if position > self._ends[at]:
                raise RefusedError(
                    f"Kafka has lost the end of {at[0]}, partition {at[1]}. {REATTACH}"
                )
        self._consumer = session.clients.consumer()
        self._consumer.read_from(self.positions)

    @property
    def remaining(self) -> int:
        """Records up to where the logs ended when this follower began."""
        return sum(max(end - self.positions[at], 0) for at, end in self._ends.items())

    def poll(self, timeout_s: float) -> bool:
        polled = self._consumer.poll(_ENTRIES_AT_ONCE, timeout_s).get(self._topic)
        positions, store = self._consumer.positions(), self._store
        self.behind = polled is not None and len(polled.keys) >= _ENTRIES_AT_ONCE
        if polled or positions != self.positions:
            with store.transaction():
                if polled:
                    self._apply(polled)
                for (_, home), position in positions.items():
                    self._places[home].offset = position
            self.positions = positions
            store.fold_overflow()
        if not self.remaining:
            self._serve([home for home, place in self._places.items() if place.whole])
        return bool(polled)

    def _apply(self, records: Records) -> None:
        store, now_ms = self._store, self._pipeline.clock.now_ms()
        parts: list[Users] = []
        for i, (key, value) in enumerate(zip(records.keys, records.values, strict=True)):
            home, seq = records.origin(i).partition, int(key or 0)
            place = self._places[home]
            if value is None or seq <= place.seq:
                continue
            if seq != place.seq + 1:
                self._replay(parts)
                store.drop_homes({home})
            entry, wanted = decode_entry(value), not place.whole or seq != place.seq + 1
            advance(place, seq, entry, now_ms)
            if entry.count and (wanted or entry.kind == "change"):
                parts.append(self._session.users(entry))
                if self.remaining:  # another worker has been here, so we know less than it did
                    store.facts.served = [other for other in store.facts.served if other != home]
        self._replay(parts)

    def _replay(self, parts: list[Users]) -> None:
        if parts:
            self._pipeline.replay(Users.concatenate(parts))
            parts.clear()

    def _serve(self, homes: list[int]) -> None:
        if sorted(homes) != self._store.facts.served:
            with self._store.transaction():
                self._store.facts.served = sorted(homes)

    def close(self) -> None:
        self._consumer.close()
