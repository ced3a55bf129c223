"""Each home's changelog: the batches that its owner journals, numbered, on a compacted topic.

A Kafka record per user would double the cost of producing, but batches cannot be compacted by user.
So the owner now and then logs a full *copy* of the home, and withdraws every batch before it. That
is also how an erasure reaches the log. A reader that meets a gap in the numbers has been overtaken
by such a copy. It forgets the home, and has the whole of it again at the copy's end.

The changelog also holds `bookmarks`, whose keys are not numbers.
"""

import hashlib
from collections.abc import Iterator

import msgspec
import numpy as np

from cordstream.records.record import count_removals
from cordstream.records.users import Layout, Users
from cordstream.store.addresses import groups
from cordstream.wire.batches import Kind, LogBatch, rows_per_batch


def layout_name(layout: Layout) -> str:
    return "layout/" + hashlib.sha256(msgspec.msgpack.encode(layout)).hexdigest()[:16]


def batches(kind: Kind, users: Users, name: str, most_bytes: int) -> Iterator[LogBatch]:
    packed = users.packed()
    runs = list(rows_per_batch(packed.sizes, most_bytes))
    rows = packed.rows(np.array([0, *(run.stop for run in runs)]))
    for run, (records, ids) in zip(runs, rows, strict=True):
        removes = kind == "change" and count_removals(users.records[run]) > 0
        yield LogBatch(kind, name, records, ids, run.stop - run.start, removes)  # type: ignore[arg-type]


def split(users: Users, parts: int) -> Iterator[tuple[int, Users]]:
    """Users by the partition that their id has among `parts`, each part still in order."""
    partitions = (users.records["check"] % np.uint32(parts)).astype(np.int16)
    order = np.argsort(partitions, kind="stable")
    return ((at, users[order[start:end]]) for at, start, end in groups(partitions[order]))
