"""Records as they are stored and logged: without their zero bytes, which are most of them.

So a user takes room for what they have read, however many topics the schema has. A packed record is
its identity, its own size and the size of its text, and then its other bytes in groups of eight.
Each group has a mask of its bytes that are not zero, and then those bytes. A mask of 0 is followed
by how many more groups are all zero. Cap'n Proto packs its messages in much the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.compiled.ops import copy_bytes, popcount, word_at
from cordstream.records.keys import IDENTITY, identities_of
from cordstream.schema.texts import Texts

type Row = tuple[memoryview, memoryview]
"""Packed records end to end, and their texts end to end."""

_IDENTITY_BYTES = IDENTITY.itemsize
_HEADER_BYTES = _IDENTITY_BYTES + 4


@dataclass(frozen=True, slots=True)
class Packed:
    """Users who can be chosen and moved without being unpacked."""

    identities: Array
    records: Texts
    texts: Texts

    @classmethod
    def of(cls, records: Array, texts: Texts) -> Self:
        size, sizes = records.dtype.itemsize, np.empty(len(records), np.int64)
        room = np.empty(len(records) * (size + size // 8 + 8), np.uint8)
        _pack(records.view(np.uint8), size, texts.sizes, room, sizes)
        return cls(identities_of(records), Texts.from_packed(room[: sizes.sum()], sizes), texts)

    @classmethod
    def read(cls, records: bytes, texts: bytes | None) -> Self:
        """Without `texts`, only the identities and the records are of use."""
        data, most = np.frombuffer(records, np.uint8), len(records) // _HEADER_BYTES
        identities, sizes = np.empty(most, IDENTITY), np.empty((2, most), np.int64)
        count = _split(data, identities.view(np.uint8), sizes)
        if count < 0 or (texts is not None and sizes[1, :count].sum() != len(texts)):
            raise ValueError("records and ids do not match")
        return cls(
            identities[:count],
            Texts.from_packed(records, sizes[0, :count]),
            Texts.from_packed(texts or b"", sizes[1, :count]),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Packed]) -> Self:
        return cls(
            np.concatenate([part.identities.view(np.uint8) for part in parts]).view(IDENTITY),
            Texts.concatenate([part.records for part in parts]),
            Texts.concatenate([part.texts for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.identities)

    def __getitem__(self, rows: Array) -> Packed:
        return Packed(self.identities.take(rows), self.records[rows], self.texts[rows])

    @property
    def sizes(self) -> Array:
        """The bytes that each user takes."""
        return np.asarray(self.records.sizes + self.texts.sizes)

    def unpack(self, dtype: np.dtype[np.void]) -> Array:
        records, packed = np.zeros(len(self), dtype), self.records
        rows = records.view(np.uint8).reshape(len(self), dtype.itemsize)
        if not _unpack_all(packed.data, packed.starts, rows):
            raise ValueError("a record does not fit its layout")
        return records

    def row(self) -> Row:
        return self.records.packed().data, self.texts.packed().data

    def rows(self, bounds: Array) -> list[Row]:
        """The users between each two bounds."""
        records, texts = self.row()
        ends = (np.append(0, np.cumsum(one.sizes))[bounds] for one in (self.records, self.texts))
        spans = zip(*(pairwise(one.tolist()) for one in ends), strict=True)
        return [(records[a:b], texts[c:d]) for (a, b), (c, d) in spans]


def pick(blobs: Texts, which: Array, keys: Array, places: Array, records: Array) -> Array:
    """Look for `keys[i]` among the packed records of blob `which[i]`, unless that is -1.

    Each that is there is unpacked into `records[places[i]]`, which must be all zero. Returns where
    each one's text starts among its blob's texts, or -1.
    """
    rows, starts = records.view(np.uint8).reshape(len(records), -1), np.full(len(keys), -1)
    if not _pick(blobs.data, blobs.starts, blobs.sizes, which, keys, places, rows, starts):
        raise ValueError("a record does not fit its layout")
    return starts


@inline
def _number(data: Array, at: int) -> int:
    return int(np.int64(data[np.uint64(at)]) | np.int64(data[np.uint64(at + 1)]) << 8)


@kernel
def _pack(raw: Array, size: int, text_sizes: Array, out: Array, sizes: Array) -> None:
    to = 0
    for i in range(len(sizes)):
        start, end, skipped = to, (i + 1) * size, 0
        copy_bytes(out, to, raw, i * size, _IDENTITY_BYTES)
        to += _HEADER_BYTES
        for at in range(i * size + _IDENTITY_BYTES, end, 8):
            beyond = max(at + 8 - end, 0)
            word: Any = word_at(raw, at - beyond) >> np.uint64(8 * beyond)
            if not word:
                skipped += 1
                continue
            while skipped:
                out[to], out[to + 1] = 0, min(skipped, 256) - 1
                to, skipped = to + 2, max(skipped - 256, 0)
            mask_at, mask, to = to, 0, to + 1
            for bit in range(8):  # without a branch, which could not be predicted
                byte = word >> np.uint64(8 * bit) & np.uint64(255)
                out[np.uint64(to)] = byte
                mask, to = mask | int(byte > 0) << bit, to + int(byte > 0)
            out[np.uint64(mask_at)] = mask
        sizes[i] = to - start
        for nth in range(4):
            out[start + _IDENTITY_BYTES + nth] = (sizes[i] | text_sizes[i] << 16) >> 8 * nth & 255


@inline
def _size(data: Array, at: int, end: int) -> int:
    """That of the packed record at `at`, or 0 if it is damaged."""
    size = _number(data, at + _IDENTITY_BYTES) if at + _HEADER_BYTES <= end else 0
    return size if _HEADER_BYTES <= size <= end - at else 0


@kernel
def _split(data: Array, identities: Array, sizes: Array) -> int:
    """Returns how many records there are, or -1 if one is damaged."""
    at, count = 0, 0
    while at < len(data):
        size = _size(data, at, len(data))
        if not size:
            return -1
        copy_bytes(identities, count * _IDENTITY_BYTES, data, at, _IDENTITY_BYTES)
        sizes[0, count], sizes[1, count] = size, _number(data, at + _IDENTITY_BYTES + 2)
        at, count = at + size, count + 1
    return count


@subroutine
def _unpack(data: Array, start: int, rows: Array, row: int) -> bool:
    at, end = start + _HEADER_BYTES, start + _number(data, start + _IDENTITY_BYTES)
    copy_bytes(rows[row], 0, data, start, _IDENTITY_BYTES)
    group = _IDENTITY_BYTES
    while at + 1 < end:
        mask, at = int(np.int64(data[np.uint64(at)])), at + 1
        if not mask:
            group, at = group + 8 * int(data[at]), at + 1
        while mask:
            to = group + popcount(np.uint64((mask & -mask) - 1))
            if at >= end or to >= rows.shape[1]:
                return False
            rows[row, np.uint64(to)] = data[np.uint64(at)]
            mask, at = mask & mask - 1, at + 1
        group += 8
    return at == end


@kernel
def _unpack_all(data: Array, starts: Array, rows: Array) -> bool:
    sound = True
    for i in range(len(starts)):
        sound &= _unpack(data, starts[i], rows, i)
    return sound


@kernel
def _pick(
    data: Array,
    starts: Array,
    sizes: Array,
    which: Array,
    keys: Array,
    places: Array,
    rows: Array,
    text_starts: Array,
) -> bool:
    for i in range(len(keys)):
        if which[i] < 0:
            continue
        at, end, text_start = starts[which[i]], starts[which[i]] + sizes[which[i]], 0
        while at < end:
            size = _size(data, at, end)
            if not size:
                return False
            if word_at(data, at) == keys[i]["key"] and (
                word_at(data, at + 4) >> np.uint64(32) == keys[i]["check"]
            ):
                if not _unpack(data, at, rows, places[i]):
                    return False
                text_starts[i] = text_start
                break
            at, text_start = at + size, text_start + _number(data, at + _IDENTITY_BYTES + 2)
    return True
