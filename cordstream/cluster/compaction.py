"""What compacted Kafka topics need from time to time, so that erasures reach and leave them."""

from collections.abc import Callable

from cordstream.clock import Clock
from cordstream.cluster.connection import Connection
from cordstream.cluster.publisher import Publisher
from cordstream.node.jobs import Job
from cordstream.transports.kafka.interface import Outgoing
from cordstream.transports.kafka.topics import roll_ms

_NUDGES_PER_ROLL = 6
_VOUCH_EVERY_S = 60


class Nudging:
    """Kafka never compacts a partition's newest segment, and ends that only on a write.

    So the leader now and then writes to every partition a tombstone for the empty key, which is
    nobody's id.
    """

    def __init__(self, connection: Connection, clock: Clock) -> None:
        self._connection, self._clock, names = connection, clock, connection.names
        self._topics = [names.memberships, names.changelog, names.control]
        soonest_ms = min(roll_ms(connection.topics[name]) for name in self._topics)
        self._every_s = max(soonest_ms / 1000 / _NUDGES_PER_ROLL, 1)
        self._next_at = clock.steady() + self._every_s

    def nudge_if_due(self) -> None:
        if self._clock.steady() >= self._next_at:
            self._next_at, topics = self._clock.steady() + self._every_s, self._connection.topics
            partitions = (
                (name, p) for name in self._topics for p in range(topics[name].partitions)
            )
            self._connection.post(*(Outgoing(name, [b""], [None], p) for name, p in partitions))


class Vouching:
    """A compacted input drops old tombstones without a trace.

    So a worker notes when it last had read everything, and the next one to start can tell
    whether any may have gone unread.
    """

    def __init__(self, connection: Connection, publisher: Publisher, clock: Clock) -> None:
        self._publisher, self._clock = publisher, clock
        kept = [connection.topics[name].tombstones_kept_ms for name in connection.names.inputs]
        spans = [max(min(ms / 4000, _VOUCH_EVERY_S), 1) for ms in kept if ms is not None]
        self._every_s = min(spans, default=float("inf"))
        self._next_at = clock.steady() + self._every_s

    @property
    def due(self) -> bool:
        return self._clock.steady() >= self._next_at

    def vouch(self, drained: Callable[[], Job]) -> Job:
        self._next_at = float("inf")
        return self._vouch(drained, self._clock.now_ms())

    def _vouch(self, drained: Callable[[], Job], asked_ms: int) -> Job:
        yield from drained()
        self._publisher.read_ms = asked_ms
        self._publisher.transact([], [])
        self._next_at = self._clock.steady() + self._every_s
