"""Many byte strings in one buffer, so that ids and messages need no Python object each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import msgpack

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import copy_bytes


@dataclass(frozen=True, slots=True)
class Texts:
    """Text `i` is `data[starts[i] : starts[i] + sizes[i]]`. Selections share `data`.

    >>> Texts.of(["u1", "007", "é"])[np.array([2, 1])].strings()
    ['é', '007']
    """

    data: Array  # uint8, read-only: a writable array would compile each kernel a second time
    starts: Array  # int64
    sizes: Array  # int64

    @classmethod
    def from_packed(cls, data: bytes | memoryview | Array, sizes: Array) -> Self:
        """Texts that lie end to end in `data`."""
        sizes = sizes.astype(np.int64)
        buffer = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
        return cls(buffer, np.cumsum(sizes) - sizes, sizes)

    @classmethod
    def of(cls, texts: Iterable[bytes | memoryview | str | None]) -> Self:
        """None has size -1. Writing a msgpack list is ten times as fast as `join` and `len`."""
        listed = list(texts)
        data = np.frombuffer(msgpack.encode(listed), np.uint8)
        starts, sizes = np.empty((2, len(listed)), np.int64)
        if not _unframe(data, starts, sizes):
            raise TypeError("expected bytes, strings or None")
        return cls(data, starts, sizes)

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(np.frombuffer(b"", np.uint8), *np.zeros((2, count), np.int64))

    @classmethod
    def joined(cls, *columns: Texts) -> Self:
        """For each row, the columns' texts end to end."""
        order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
        sizes = np.sum([column.sizes for column in columns], axis=0)
        return cls.from_packed(cls.concatenate(columns)[order].packed(), sizes)

    @classmethod
    def concatenate(cls, parts: Sequence[Texts]) -> Self:
        data = np.concatenate([part.data for part in parts])
        data.flags.writeable = False
        shifts = np.cumsum([0, *(len(part.data) for part in parts)])
        starts = [part.starts + shift for part, shift in zip(parts, shifts, strict=False)]
        return cls(data, np.concatenate(starts), np.concatenate([part.sizes for part in parts]))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, chosen: Array | slice) -> Texts:
        return Texts(self.data, self.starts[chosen], self.sizes[chosen])

    def part(self, starts: Array | int, sizes: Array) -> Texts:
        """Some bytes of each."""
        return Texts(self.data, self.starts + starts, sizes.astype(np.int64))

    def compact(self) -> Texts:
        """The same texts, in a buffer that holds nothing else."""
        return Texts.from_packed(self.packed(), self.sizes)

    def packed(self) -> Array:
        """The texts end to end."""
        packed = np.empty(self.sizes.sum(), np.uint8)
        _gather(self.data, self.starts, self.sizes, packed)
        return packed

    def tolist(self) -> list[bytes]:
        return self._unpack(0xC6)  # type: ignore[no-any-return]

    def strings(self) -> list[str]:
        return self._unpack(0xDB)  # type: ignore[no-any-return]

    def _unpack(self, tag: int) -> Any:
        """Reading a msgpack list makes the objects faster than slicing in Python does."""
        framed = np.empty(self.sizes.sum() + 5 * (len(self) + 1), np.uint8)
        _frame(self.data, self.starts, self.sizes, tag, framed)
        return msgpack.decode(framed.data)


@inline
def same_bytes(data: Array, start: int, other: Array, other_start: int, size: int) -> bool:
    differing = 0
    for i in range(size):
        differing |= data[np.uint64(start + i)] ^ other[np.uint64(other_start + i)]
    return differing == 0


@inline
def is_utf8(data: Array, at: int, end: int) -> bool:
    every = 0
    for i in range(np.uint64(at), np.uint64(end)):
        every |= data[i]
    while every >= 0x80 and at < end:
        lead = int(data[at])
        more = 0 if lead < 0x80 else 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
        if 0x80 <= lead < 0xC2 or lead > 0xF4 or at + more >= end:
            return False
        # The second byte's range rules out overlong forms, surrogates and points past U+10FFFF.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for i in range(at + 1, at + 1 + more):
            if not low <= data[i] <= high:
                return False
            low, high = 0x80, 0xBF
        at += 1 + more
    return True


@kernel
def _gather(data: Array, starts: Array, sizes: Array, packed: Array) -> None:
    to = 0
    for i in range(len(sizes)):
        copy_bytes(packed, to, data, starts[i], sizes[i])
        to += sizes[i]


@inline
def _put_header(framed: Array, at: int, tag: int, size: int) -> None:
    framed[at] = tag
    for i in range(4):
        framed[at + 4 - i] = size >> 8 * i & 255


@kernel
def _frame(data: Array, starts: Array, sizes: Array, tag: int, framed: Array) -> None:
    _put_header(framed, 0, 0xDD, len(sizes))
    to = 5
    for i in range(len(sizes)):
        _put_header(framed, to, tag, int(sizes[i]))
        copy_bytes(framed, to + 5, data, starts[i], sizes[i])
        to += 5 + sizes[i]


@kernel
def _unframe(framed: Array, starts: Array, sizes: Array) -> bool:
    at = 1 if framed[0] < 0xDC else 3 if framed[0] == 0xDC else 5
    for i in range(len(sizes)):
        tag = int(framed[at])
        if 0xA0 <= tag <= 0xC0:  # a short string, or nil
            width, size = 0, tag & 31 if tag < 0xC0 else -1
        elif 0xC4 <= tag <= 0xC6 or 0xD9 <= tag <= 0xDB:
            width, size = 1 << (tag - (0xC4 if tag < 0xD9 else 0xD9)), 0
        else:
            return False
        for byte in framed[at + 1 : at + 1 + width]:
            size = size << 8 | int(byte)
        starts[i], sizes[i] = at + 1 + width, size
        at += 1 + width + max(size, 0)
    return True
