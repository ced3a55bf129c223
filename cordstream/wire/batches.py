"""What workers write for each other in bulk, on the changelog and on the `homes` topic."""

from typing import Literal

import msgspec

Kind = Literal["change", "copy start", "copy", "copy end", "views", "clicks", "recovered"]


class LogBatch(msgspec.Struct, array_like=True):
    """By its kind, `records` holds:

    - `change`, `copy` and `recovered`: users' records;
    - `views`: page views that another worker has decoded;
    - `clicks`: `RawEvents`.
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
