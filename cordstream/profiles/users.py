"""User ids in bulk: numbered, fingerprinted, indexed and pseudonymised."""

import hashlib
import secrets

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import copy_bytes
from cordstream.schema.texts import Texts
from cordstream.schema.units import Secret

_FREE = -1


def numbered(numbers: Array) -> Texts:
    """Positive integers as ids.

    >>> numbered(np.array([9, 10])).strings()
    ['9', '10']
    """
    width = len(str(numbers.max(initial=0)))
    data, sizes = np.zeros(len(numbers) * width, np.uint8), np.empty(len(numbers), np.int64)
    _spell(numbers.astype(np.uint64), width, data, sizes)
    data.flags.writeable = False
    return Texts(data, np.arange(1, len(numbers) + 1) * width - sizes, sizes)


def pseudonyms(ids: Texts, key: Secret) -> Texts:
    """96 bits of keyed BLAKE2b, in hex. Without the key, trying every address finds nothing."""
    secret = hashlib.blake2b(key.reveal().encode()).digest()
    keyed = hashlib.blake2b(key=secret, digest_size=12)
    digests = []
    for text in ids.tolist():
        (one := keyed.copy()).update(text)
        digests.append(one.hexdigest())
    return Texts.from_packed("".join(digests).encode(), np.full(len(ids), 24))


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
    >>> index.rows(Texts.from_strings(["007", "7", "007"])).tolist(), index.ids().strings()
    ([0, 1, 0], ['007', '7'])
    """

    def __init__(self) -> None:
        self._count = 0
        self._seed = secrets.randbits(64)  # no file can be made to collide
        self._slots = np.full(1024, _FREE, np.int32)
        self._hashes = np.zeros(0, np.uint64)
        self._bounds = np.zeros(1, np.int64)
        self._data = np.zeros(0, np.uint8)

    def __len__(self) -> int:
        return self._count

    def rows(self, ids: Texts) -> Array:
        self._reserve(self._count + len(ids), int(self._bounds[self._count] + ids.sizes.sum()))
        rows, hashes = np.empty(len(ids), np.int64), fingerprints(ids, self._seed)
        known = (self._data, self._bounds, self._hashes)
        batch = (ids.data, ids.starts, ids.sizes, hashes)
        self._count = _find_rows(self._slots, known, self._count, batch, rows)
        return rows

    def ids(self) -> Texts:
        return Texts.from_packed(self._data, np.diff(self._bounds[: self._count + 1]))

    def _reserve(self, users: int, size: int) -> None:
        self._hashes, self._bounds = grown(self._hashes, users), grown(self._bounds, users + 1)
        self._data = grown(self._data, size)
        if 2 * users > len(self._slots):
            self._slots = np.full(1 << (2 * users).bit_length(), _FREE, np.int32)
            _refill(self._slots, self._hashes[: self._count])


@kernel
def _spell(numbers: Array, width: int, data: Array, sizes: Array) -> None:
    for i in range(len(numbers)):
        rest, size = numbers[i], 0
        while rest:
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
def _refill(slots: Array, hashes: Array) -> None:
    mask = len(slots) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] & np.uint64(mask))
        while slots[slot] != _FREE:
            slot = (slot + 1) & mask
        slots[slot] = row


@inline
def _same(known: Array, start: int, end: int, data: Array, other: int, size: int) -> bool:
    if end - start != size:
        return False
    at = 0
    while at < size and known[start + at] == data[other + at]:
        at += 1
    return at == size


@kernel
def _find_rows(
    slots: Array, known: tuple[Array, ...], count: int, batch: tuple[Array, ...], rows: Array
) -> int:
    texts, bounds, known_hashes = known
    data, starts, sizes, hashes = batch
    mask = len(slots) - 1
    for i in range(len(rows)):
        slot = np.int64(hashes[i] & np.uint64(mask))
        while slots[slot] != _FREE:
            row = slots[slot]
            alike = known_hashes[row] == hashes[i]
            if alike and _same(texts, bounds[row], bounds[row + 1], data, starts[i], sizes[i]):
                break
            slot = (slot + 1) & mask
        if slots[slot] == _FREE:
            slots[slot], known_hashes[count] = count, hashes[i]
            copy_bytes(texts, bounds[count], data, starts[i], sizes[i])
            bounds[count + 1] = bounds[count] + sizes[i]
            count += 1
        rows[i] = slots[slot]
    return count
