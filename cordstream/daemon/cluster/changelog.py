"""Each home's changelog: the batches that its owner journals, numbered, on a compacted topic.

A record per user would double the cost of producing. Batches cannot be compacted by user, so the
owner now and then logs a full *copy* of the home and withdraws every record before it. That is
also how an erasure reaches the log. A reader that meets a gap in the numbers has therefore been
overtaken by a copy: it forgets the home, and has it whole again at the copy's end.
"""

import hashlib
from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np

from cordstream.records.users import Layout, Users
from cordstream.store.facts import LogPlace

_ENTRY_BYTES = 700_000
_COPY_AFTER_REMOVAL_MS = 3600 * 1000
_MOST_RECORDS = 200_000

Kind = Literal["change", "copy start", "copy", "copy end", "clicks"]


class Entry(msgspec.Struct, array_like=True):
    """Users in bulk. The `homes` topic carries the same, for users read by another worker."""

    kind: Kind
    layout: str = ""
    records: bytes = b""
    ids: bytes = b""
    count: int = 0
    removes: bool = False


decode_entry = msgspec.msgpack.Decoder(Entry).decode


def layout_name(layout: Layout) -> str:
    return "layout/" + hashlib.sha256(msgspec.msgpack.encode(layout)).hexdigest()[:16]


def entries(kind: Kind, users: Users, layout: Layout, name: str) -> Iterator[Entry]:
    step = max(1, _ENTRY_BYTES // (layout.dtype.itemsize + int(users.ids.sizes.max(initial=0))))
    for start in range(0, len(users), step):
        part = users[start : start + step]
        records, ids = layout.pack(part)
        removes = kind == "change" and bool(np.any(part.records["kind"]))
        yield Entry(kind, name, records, ids, len(part), removes)  # type: ignore[arg-type]


def advance(place: LogPlace, seq: int, entry: Entry, now_ms: int) -> None:
    """Note one more record, whether it was written here or read."""
    if seq != place.seq + 1:
        place.whole = place.copying = False
    place.seq, place.first = seq, place.first or seq
    if entry.kind == "change":
        place.since_copy += entry.count
    if entry.removes:
        place.removed_seq, place.removed_ms = seq, place.removed_ms or now_ms
    if entry.kind == "copy start":
        place.copying, place.copy_start = True, seq
    if entry.kind == "copy end" and place.copying:
        place.whole, place.copying, place.since_copy = True, False, 0
        place.removed_ms = now_ms if place.removed_seq > place.copy_start else 0


def needs_copy(place: LogPlace, users: int, now_ms: int) -> bool:
    return (
        place.since_copy > 3 * users + 100_000
        or place.seq - place.first > _MOST_RECORDS + users // 10
        or 0 < place.removed_ms < now_ms - _COPY_AFTER_REMOVAL_MS
    )
