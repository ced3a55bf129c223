"""The control topic: a compacted map from names to values, which every node follows.

| Name | Written by | Value |
|---|---|---|
| `format` | the first worker of each format | the format that the group now writes |
| `identity/*` | a worker that finds none; the first stands | `GroupConstants` |
| `owner/*` | the same | the consumer group and the input topic that these topics are for |
| `pseudonyms/*` | the same | a digest of `events.key` |
| `topics/N/*` | a worker whose config changes them; the first stands | `TopicHistory` |
| `published/*` | a home's owner | how all its memberships were last published |
| `reattached`, `recovered/*` | a worker that reattaches | a new token; how far its share is sent |
| `counting` | the first worker, or one whose config has `[events]` | `CountingSettings` |
| `clock/*` | each worker | its newest views, for the stream's clock |
| `bookmarks/*` | a home's new owner | how far its last owner had read |
| `layout/*` | each worker | the layout of the records that it logs |
| `model/*`, `catalogue`, `round` | the leader | |
| `summary/*`, `members/*` | each worker | its summary for a round; a home's census |
| `sizes/*`, `totals/*` | each worker | a home's counts of audiences, and of campaigns' outcomes |
| `seeds/*` | the leader; each worker | hashes of a lookalike's seeds, and their levels |
| `command/*`, `reply/*` | any node; the leader | a command for the leader, and its reply |
"""

import time
import uuid
from collections.abc import Iterable, Iterator

import msgspec

from cordstream.records.topic_history import TopicHistory
from cordstream.store import codec
from cordstream.store.database import FORMAT
from cordstream.transports.kafka.interface import (
    TIMEOUT_S,
    Admin,
    Consumer,
    KafkaError,
    Outgoing,
    RefusedError,
)

# A node of format 1 takes what follows the `#` for a number. It therefore stops at this record,
# with this text in its error, before it can misread anything that a newer worker writes later.
_FORMAT_KEY = b"format#a newer cordstream has upgraded this group, so upgrade this node too"


class GroupConstants(msgspec.Struct, frozen=True):
    """What all of a group's workers must agree on, for good."""

    secret: bytes
    homes: int
    outputs: int  # the memberships topic's first partition count


class Request(msgspec.Struct, frozen=True):
    command: bytes  # encoded, so that a leader can refuse one that it does not know
    expires_ms: int


class _Piece(msgspec.Struct, array_like=True):
    stamp: bytes  # the same in all the pieces of one value
    count: int
    data: bytes


class Control:
    def __init__(self, topic: str, consumer: Consumer, admin: Admin, most_bytes: int) -> None:
        self._piece_bytes = most_bytes // 2
        self._topic, self._consumer, self._admin = topic, consumer, admin
        self._pieces: dict[str, dict[int, _Piece]] = {}
        self._values: dict[str, bytes] = {}  # in the order first written
        self._changed: dict[str, None] = {}
        self.format = 1
        consumer.read_from(admin.earliest([(topic, 0)]))

    def put(self, name: str, value: object) -> Outgoing:
        """The messages that would set a value, in pieces that fit the topic."""
        data, stamp = codec.dumps(value), uuid.uuid4().bytes
        parts = [data[at : at + self._piece_bytes] for at in range(0, len(data), self._piece_bytes)]
        pieces = [msgspec.msgpack.encode(_Piece(stamp, len(parts), part)) for part in parts]
        return Outgoing(self._topic, [f"{name}#{i}".encode() for i in range(len(parts))], pieces, 0)

    def put_format(self) -> Outgoing:
        return Outgoing(self._topic, [_FORMAT_KEY], [msgspec.msgpack.encode(FORMAT)], 0)

    def delete(self, name: str) -> Outgoing:
        keys = [f"{name}#{i}".encode() for i in self._pieces.get(name, [0])]
        return Outgoing(self._topic, keys, [None] * len(keys), 0)

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._pieces.pop(name, None)
            self._values.pop(name, None)

    def get[T](self, name: str, kind: type[T]) -> T | None:
        return codec.loads(self._values[name], kind) if name in self._values else None

    def first[T](self, prefix: str, kind: type[T]) -> T | None:
        """Of several nodes' proposals, the one that stands."""
        return next((self.get(name, kind) for name in self.names(prefix)), None)

    def topics(self) -> TopicHistory | None:
        numbers = [int(name.split("/")[1]) for name in self.names("topics/")]
        return self.first(f"topics/{max(numbers)}/", TopicHistory) if numbers else None

    def stamp(self, name: str) -> object:
        """The same object for as long as the value is unchanged."""
        return self._values.get(name)

    def names(self, prefix: str) -> list[str]:
        return [name for name in self._values if name.startswith(prefix)]

    def take_changed(self) -> Iterator[str]:
        changed, self._changed = self._changed, {}
        return iter(changed)

    def poll(self, timeout_s: float = 0) -> None:
        for records in self._consumer.poll(1000, timeout_s).values():
            for key, value in zip(records.keys, records.values, strict=True):
                name, _, number = (key or b"").decode().rpartition("#")
                if name == "format" and value:
                    self._take_format(msgspec.msgpack.decode(value, type=int))
                elif value is None:
                    self.forget([name])
                else:
                    self._take(name, int(number), msgspec.msgpack.decode(value, type=_Piece))

    def _take_format(self, format: int) -> None:
        if format > FORMAT:
            raise RefusedError(
                f"a newer cordstream has upgraded {self._topic} to format {format}, and this one "
                f"reads up to {FORMAT}. Upgrade this node too"
            )
        self.format = format

    def _take(self, name: str, number: int, piece: _Piece) -> None:
        pieces = self._pieces.setdefault(name, {})
        pieces[number] = piece
        mine = [pieces.get(i) for i in range(piece.count)]
        if all(other and other.stamp == piece.stamp for other in mine):
            self._values[name] = b"".join(other.data for other in mine if other)
            self._changed[name] = None
            for other in pieces.values():
                other.data = b""

    def catch_up(self) -> None:
        """Read all that has been written, waiting for open transactions to end."""
        partition, deadline = (self._topic, 0), time.monotonic() + 3 * TIMEOUT_S
        end = self._admin.latest([partition], stable=False)[partition]
        while self._consumer.positions()[partition] < end:
            if time.monotonic() > deadline:
                raise KafkaError(f"could not read {self._topic} to its end")
            self.poll(0.02)

    def close(self) -> None:
        self._consumer.close()
