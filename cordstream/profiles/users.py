"""User ids in bulk: numbered, fingerprinted and indexed."""

import secrets

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import copy_bytes
from cordstream.schema.texts import Texts

_GROUP = 128  # ids whose cache misses overlap
_LOW = 2**32 - 1


def numbered(numbers: Array) -> Texts:
    """Integers from 0, in decimal.

    >>> numbered(np.array([9, 10])).strings()
    ['9', '10']
    """
    numbers = numbers.astype(np.uint64)
    width = len(str(numbers.max(initial=0)))
    data, sizes = np.zeros(len(numbers) * width, np.uint8), np.empty(len(numbers), np.int64)
    _spell(numbers, width, data, sizes)
    data.flags.writeable = False
    return Texts(data, np.arange(1, len(numbers) + 1) * width - sizes, sizes)


def fingerprints(texts: Texts, seed: int = 0) -> Array:
    """uint64 hashes. Those of seed 0 are stored in counters, so the function must not change."""
    hashes = np.empty(len(texts), np.uint64)
    with np.errstate(over="ignore"):
        _hash(texts.data, texts.starts, texts.sizes, np.uint64(seed), hashes)
    return hashes


def grown(array: Array, length: int) -> Array:
    """The array with room for `length` rows. New rows are zero, and cost nothing until used."""
    if length <= len(array):
        return array
    larger = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return larger


class UserIndex:
    """Gives each different id a row, in order of first appearance.

    >>> index = UserIndex()
    >>> index.rows(Texts.of(["007", "7", "007"])).tolist(), index.ids().strings()
    ([0, 1, 0], ['007', '7'])
    """

    def __init__(self) -> None:
        self._count = 0
        self._seed = secrets.randbits(64)  # no file can be made to collide
        self._slots = np.zeros(1024, np.int64)  # 31 bits of hash, then row + 1; 0 is free
        self._bounds = np.zeros(1, np.int64)
        self._data = np.zeros(1, np.uint8)

    def __len__(self) -> int:
        return self._count

    def rows(self, ids: Texts) -> Array:
        self._reserve(self._count + len(ids), int(self._bounds[self._count] + ids.sizes.sum()))
        tags = (fingerprints(ids, self._seed) >> np.uint64(33)).view(np.int64)
        rows, table = np.empty(len(ids), np.int64), (self._slots, self._bounds, self._data)
        self._count = _find_rows(table, self._count, (ids.data, ids.starts, ids.sizes, tags), rows)
        return rows

    def ids(self) -> Texts:
        return Texts.from_packed(self._data, np.diff(self._bounds[: self._count + 1]))

    def _reserve(self, users: int, size: int) -> None:
        self._bounds, self._data = grown(self._bounds, users + 1), grown(self._data, size + 1)
        if 2 * users > len(self._slots):
            old, self._slots = self._slots, np.zeros(1 << (2 * users).bit_length(), np.int64)
            _refill(self._slots, old)


@kernel
def _spell(numbers: Array, width: int, data: Array, sizes: Array) -> None:
    for i in range(len(numbers)):
        rest, size = numbers[i], 0
        while rest or not size:
            size += 1
            data[(i + 1) * width - size] = np.uint64(48) + rest % np.uint64(10)
            rest //= np.uint64(10)
        sizes[i] = size


@kernel
def _hash(data: Array, starts: Array, sizes: Array, seed: np.uint64, hashes: Array) -> None:
    for i in range(len(sizes)):
        state = seed ^ np.uint64(0xCBF29CE484222325)
        for at in range(starts[i], starts[i] + sizes[i]):  # FNV-1a
            state = (state ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = state ^ (state >> np.uint64(32))


@kernel
def _refill(slots: Array, old: Array) -> None:
    mask = len(slots) - 1
    for entry in old:
        if entry:
            slot = entry >> 32 & mask
            while slots[slot]:
                slot = (slot + 1) & mask
            slots[slot] = entry


@inline
def _same(known: Array, start: int, end: int, data: Array, other: int, size: int) -> bool:
    if end - start != size:
        return False
    at = 0
    while at < size and known[start + at] == data[other + at]:
        at += 1
    return at == size


@inline
def _warm(table: tuple[Array, ...], tags: Array, scratch: Array, start: int) -> None:
    """Touch what the next ids will need. With no branch between them, the loads overlap."""
    slots, bounds, texts = table
    end = min(start + _GROUP, len(tags))
    for i in range(start, end):
        scratch[i] = slots[tags[i] & len(slots) - 1] & _LOW
    for i in range(start, end):
        scratch[i] = bounds[max(scratch[i] - 1, 0)]
    for i in range(start, end):
        scratch[i] = texts[scratch[i]]


@kernel
def _find_rows(table: tuple[Array, ...], count: int, batch: tuple[Array, ...], rows: Array) -> int:
    slots, bounds, texts = table
    data, starts, sizes, tags = batch
    mask = len(slots) - 1
    for i in range(len(rows)):
        if i % _GROUP == 0:
            _warm(table, tags, rows, i)
        slot = tags[i] & mask
        while slots[slot]:
            row, alike = (slots[slot] & _LOW) - 1, slots[slot] >> 32 == tags[i]
            if alike and _same(texts, bounds[row], bounds[row + 1], data, starts[i], sizes[i]):
                break
            slot = (slot + 1) & mask
        if not slots[slot]:
            copy_bytes(texts, bounds[count], data, starts[i], sizes[i])
            bounds[count + 1] = bounds[count] + sizes[i]
            count += 1
            slots[slot] = tags[i] << 32 | count
        rows[i] = (slots[slot] & _LOW) - 1
    return count
