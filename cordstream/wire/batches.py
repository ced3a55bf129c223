"""What workers write for each other in bulk, on the changelog and on the `homes` topic."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.schema.events import Events
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema

Kind = Literal[
    "change", "copy start", "copy", "copy end", "views", "clicks", "recovered", "outcomes", "totals"
]


class LogBatch(msgspec.Struct, array_like=True):
    """By its kind, `records` holds:

    - `change`, `copy` and `recovered`: users' records;
    - `views`: events as `encode_events` writes them;
    - `clicks`: `RawEvents`;
    - `outcomes`: as `encode_outcomes` writes them;
    - `totals`: a `LedgerChange`. On the `homes` topic it was recovered, and is added.
    """

    kind: Kind
    layout: str = ""  # the name under which the control topic holds the writer's layout
    records: bytes = b""
    ids: bytes = b""
    count: int = 0
    removes: bool = False


class RawEvents(msgspec.Struct, array_like=True):
    """Kafka records of events, with the times at which they were first sent."""

    values: list[bytes | None]
    sent: list[int]
    keys: list[bytes | None] = []  # format 1 forwarded events in this form, and kept no keys


decode_batch = msgspec.msgpack.Decoder(LogBatch).decode

_EVENT = np.dtype(
    [
        *[("topics", "<i4"), ("ts", "<i8"), ("weights", "<f4"), ("marks", "<u8"), ("logins", "?")],
        *[("user_size", "<u2"), ("other_size", "<u2")],
    ]
)
_COLUMNS = ("topics", "ts", "weights", "marks", "logins")


class _Encoded(msgspec.Struct, array_like=True):
    names: dict[int, str]  # of the topics that occur, since the receiver's schema may differ
    rows: bytes
    users: bytes
    others: bytes


def rows_per_batch(row_bytes: Array, most_bytes: int) -> Iterator[slice]:
    """Runs of rows that fit a Kafka record, with room to spare."""
    ends = np.cumsum(row_bytes) // (most_bytes // 2)
    bounds = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(ends)]
    return (slice(start, end) for start, end in pairwise(bounds) if end > start)


def encode_events(events: Events, schema: Schema, most_bytes: int) -> Iterator[bytes]:
    """They travel decoded, so that no URL goes along and no receiver's rules can skip them."""
    for run in rows_per_batch(
        _EVENT.itemsize + events.users.sizes + events.others.sizes, most_bytes
    ):
        rows = np.empty(len(part := events[run]), _EVENT)
        rows["user_size"], rows["other_size"] = part.users.sizes, part.others.sizes
        for column in _COLUMNS:
            rows[column] = getattr(part, column)
        names = {t: schema.names[t] for t in np.unique(part.topics).tolist() if t >= 0}
        texts = (texts.packed().tobytes() for texts in (part.users, part.others))
        encoded = msgspec.msgpack.encode(_Encoded(names, rows.tobytes(), *texts))
        yield msgspec.msgpack.encode(LogBatch("views", records=encoded))


def decode_events(batch: LogBatch, place_of: Callable[[str], int | None]) -> Events:
    """Views of a topic that has no place are left out."""
    encoded = msgspec.msgpack.decode(batch.records, type=_Encoded)
    rows = np.frombuffer(encoded.rows, _EVENT)
    topics, ts, weights, marks, logins = (rows[column].copy() for column in _COLUMNS)
    places = np.full(max(encoded.names, default=0) + 1, -1, np.int32)
    for theirs, name in encoded.names.items():
        places[theirs] = -1 if (place := place_of(name)) is None else place
    topics[topics >= 0] = places[topics[topics >= 0]]
    users = Texts.from_packed(encoded.users, rows["user_size"])
    others = Texts.from_packed(encoded.others, rows["other_size"])
    return Events(users, topics, ts, weights, marks, np.arange(len(rows)), logins, others)[
        topics != -1
    ]
