"""A reader's views as they are stored, in about 12 bytes each.

A view is its mark; the time since the view before it, doubled, plus 1 if it is negative; its topic,
doubled, plus 1 if a weight follows; and that weight, unless it is 1. The mark has eight bytes and a
weight four. The two numbers between them have seven bits to a byte, as in Protocol Buffers.
"""

from typing import Any

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import copy_bytes
from cordstream.schema.texts import Texts

VIEW = np.dtype([("mark", "<u8"), ("ts", "<i8"), ("weight", "<f4"), ("topic", "<u2")])
"""`topic` is the topic's lasting number, from `TopicHistory.numbers`."""

_VIEW_BYTES, _WEIGHT_AT, _MOST_BYTES = VIEW.itemsize, 16, 25


def encode_views(views: Array, counts: Array) -> Texts:
    """`views` are everyone's end to end, and `counts` says how many each has."""
    room, sizes = np.empty(len(views) * _MOST_BYTES, np.uint8), np.empty(len(counts), np.int64)
    _encode(views, views.view(np.uint8), counts.astype(np.int64), room, sizes)
    return Texts.from_packed(room[: sizes.sum()], sizes)


def decode_views(logs: Texts, counts: Array) -> Array:
    views = np.empty(counts.sum(), VIEW)
    if not _decode(logs.data, logs.starts, logs.sizes, counts, views, views.view(np.uint8)):
        raise ValueError("a reader's stored views are damaged")
    return views


@inline
def _put(number: Any, out: Array, to: int) -> int:
    while number >= 128:
        out[to], number, to = number & 127 | 128, number >> 7, to + 1
    out[to] = number
    return to + 1


@inline
def _get(data: Array, at: int, end: int) -> tuple[Any, int]:
    """The number, and where it ends. That is beyond `end` if it is cut short."""
    number, shift = np.int64(0), 0
    while at < end:
        number, at = number | np.int64(data[at] & 127) << shift, at + 1
        if data[at - 1] < 128:
            return number, at
        shift += 7
    return number, end + 1


@kernel
def _encode(views: Array, raw: Array, counts: Array, out: Array, sizes: Array) -> None:
    to, first = 0, 0
    for i in range(len(counts)):
        start, before = to, 0
        for v in range(first, first + counts[i]):
            gap, weighted = views[v]["ts"] - before, views[v]["weight"] != 1
            copy_bytes(out, to, raw, v * _VIEW_BYTES, 8)
            to = _put(2 * abs(gap) + (gap < 0), out, to + 8)
            to = _put(2 * np.int64(views[v]["topic"]) + weighted, out, to)
            if weighted:
                copy_bytes(out, to, raw, v * _VIEW_BYTES + _WEIGHT_AT, 4)
            to, before = to + 4 * weighted, views[v]["ts"]
        sizes[i], first = to - start, first + counts[i]


@kernel
def _decode(
    data: Array, starts: Array, sizes: Array, counts: Array, views: Array, raw: Array
) -> bool:
    first = 0
    for i in range(len(counts)):
        at, end, ts = starts[i], min(starts[i] + sizes[i], len(data)), 0
        for v in range(first, first + counts[i]):
            gap, after = _get(data, at + 8, end)
            topic, after = _get(data, after, end)
            if after + 4 * (topic & 1) > end:
                return False
            ts += -(gap >> 1) if gap & 1 else gap >> 1
            views[v]["ts"], views[v]["topic"], views[v]["weight"] = ts, topic >> 1, 1
            copy_bytes(raw, v * _VIEW_BYTES, data, at, 8)
            if topic & 1:
                copy_bytes(raw, v * _VIEW_BYTES + _WEIGHT_AT, data, after, 4)
            at = after + 4 * (topic & 1)
        first += counts[i]
    return True
