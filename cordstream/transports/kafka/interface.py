"""What cordstream needs of a Kafka client. Every call raises `KafkaError` rather than skip."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from cordstream.compiled import Array
from cordstream.schema.errors import CordstreamError

type Partition = tuple[str, int]
type Offsets = Mapping[Partition, int]
type Headers = list[tuple[str, bytes]]

TIMEOUT_S = 10.0  # of any one call, and of a transaction
MAX_RECORD_BYTES = 1_000_000  # under the brokers' default; a topic may allow less


def heartbeat_ms(session_ms: int) -> int:
    return min(1000, session_ms // 3)


class KafkaError(CordstreamError):
    """The brokers are away, or this client has been fenced. New clients may succeed."""


class RefusedError(CordstreamError):
    """Kafka is not as it must be, and trying again cannot help."""


class Origin(NamedTuple):
    partition: int
    offset: int
    headers: Headers


class Records(NamedTuple):
    """What one poll read from one topic, in order within each partition."""

    keys: list[bytes | None]
    values: list[bytes | None]
    timestamps: Array  # int64 ms
    origin: Callable[[int], Origin]  # by index: few records ever need it


class Outgoing(NamedTuple):
    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    partition: int | None = None  # by default the key's murmur2 chooses
    headers: Headers | None = None
    timestamp: int | None = None


class Rebalance(NamedTuple):
    """The partitions that the group has given this consumer."""

    partitions: list[Partition]
    settled: bool  # false while the group rebalances


REBALANCING = Rebalance([], settled=False)


class Consumer(Protocol):
    """Reads committed records only, and never resets or commits an offset by itself."""

    def join(self, topics: Sequence[str]) -> None:
        """Join the group. Assigned partitions are not read until `read_from`."""

    def take_rebalance(self) -> Rebalance | None:
        """The latest, if the group has begun or ended a rebalance since the last call."""

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, tuple[int, str]]:
        """Offsets with their notes, once every open transaction on them has ended."""

    def read_from(self, offsets: Offsets) -> None: ...

    def poll(self, most: int, timeout_s: float) -> dict[str, Records]: ...

    def positions(self) -> dict[Partition, int]: ...

    def group_token(self) -> object:
        """Proof of the present generation, for `Producer.begin`."""

    def close(self) -> None: ...


class Producer(Protocol):
    def begin(self, offsets: Offsets, notes: Mapping[str, str], group_token: object) -> None:
        """Open a transaction that commits these offsets, if any, each with its topic's note.

        It fails if the group has moved on.
        """

    def send(self, outgoing: Outgoing) -> None: ...

    def send_one(self, topic: str, key: bytes, value: bytes | None) -> None:
        """As `send`, with less to do for a single record."""

    def finish(self) -> None:
        """Wait until all that was sent is stored, and commit the transaction if there is one."""

    def close(self) -> None: ...


class TopicState(NamedTuple):
    id: str
    partitions: int
    config: Mapping[str, str]
    rights: Collection[str]  # what this account may do with it, such as READ and WRITE

    @property
    def tombstones_kept_ms(self) -> int | None:
        """None unless the topic is compacted."""
        compacted = "compact" in self.config.get("cleanup.policy", "")
        return int(self.config["delete.retention.ms"]) if compacted else None

    @property
    def most_bytes(self) -> int:
        """Of one batch of records."""
        return min(int(self.config.get("max.message.bytes", MAX_RECORD_BYTES)), MAX_RECORD_BYTES)


class Admin(Protocol):
    def ids(self, topics: Iterable[str]) -> tuple[str, dict[str, str]]:
        """The cluster's id, and those of the topics that exist, in one request."""

    def group_topics(self) -> set[str]:
        """The topics for which the consumer group has offsets."""

    def configure(self, topic: str, config: Mapping[str, str]) -> bool:
        """Change some settings. False if the brokers do not allow it."""

    def describe(self, topic: str) -> TopicState | None: ...

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None: ...

    def earliest(self, partitions: Iterable[Partition]) -> dict[Partition, int]: ...

    def latest(self, partitions: Iterable[Partition], stable: bool = True) -> dict[Partition, int]:
        """End offsets: before any open transaction, or else after all that is written."""

    def abort_hanging(self, topics: Iterable[str]) -> int:
        """End the group's transactions that the brokers have lost track of; say how many."""

    def leave(self, member: str) -> None:
        """Hand a stopped member's partitions to the others now."""

    def close(self) -> None: ...


class Clients(Protocol):
    def admin(self) -> Admin: ...

    def consumer(self, member: str | None = None) -> Consumer:
        """`member` names a static member of the group; without it, the consumer is in none."""

    def producer(self, member: str | None = None, most_bytes: int = MAX_RECORD_BYTES) -> Producer:
        """With `member` it is transactional, and fences that member's earlier producers."""
