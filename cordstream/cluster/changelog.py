"""Each home's changelog: the batches that its owner journals, numbered, on a compacted topic.

A Kafka record per user would double the cost of producing, but batches cannot be compacted by user.
So the owner now and then logs a full *copy* of the home, and withdraws every batch before it. That
is also how an erasure reaches the log. A reader that meets a gap in the numbers has been overtaken
by such a copy. It forgets the home, and has the whole of it again at the copy's end.
"""

import hashlib
from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np

from cordstream.records.record import count_removals
from cordstream.records.users import Layout, Users
from cordstream.store.addresses import groups

_BATCH_BYTES = 700_000

Kind = Literal["change", "copy start", "copy", "copy end", "clicks"]


class LogBatch(msgspec.Struct, array_like=True):
    """Users in bulk. The `homes` topic carries the same, for users read by another worker."""

    kind: Kind
    layout: str = ""  # the name under which the control topic holds the records' layout
    records: bytes = b""
    ids: bytes = b""
    count: int = 0
    removes: bool = False


decode_batch = msgspec.msgpack.Decoder(LogBatch).decode


def layout_name(layout: Layout) -> str:
    return "layout/" + hashlib.sha256(msgspec.msgpack.encode(layout)).hexdigest()[:16]


def batches(kind: Kind, users: Users, layout: Layout, name: str) -> Iterator[LogBatch]:
    step = max(1, _BATCH_BYTES // (layout.dtype.itemsize + int(users.ids.sizes.max(initial=0))))
    for start in range(0, len(users), step):
        part = users[start : start + step]
        records, ids = layout.pack(part)
        removes = kind == "change" and count_removals(part.records) > 0
        yield LogBatch(kind, name, records, ids, len(part), removes)  # type: ignore[arg-type]


def split(users: Users, parts: int) -> Iterator[tuple[int, Users]]:
    """Users by the partition that their id has among `parts`, each part still in order."""
    partitions = (users.records["check"] % np.uint32(parts)).astype(np.int16)
    order = np.argsort(partitions, kind="stable")
    return ((at, users[order[start:end]]) for at, start, end in groups(partitions[order]))
