"""A user's identity as two hashes of their id, and a table to find identities by.

`key` is SipHash-1-3 under the state's secret, so nobody can aim ids at one page. `check` is
Kafka's murmur2, which also gives the user's home partition. Together they are 95 bits: among a
billion users, the odds that any two collide are about one in a hundred billion.
"""

from typing import Any

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import word_at
from cordstream.schema.texts import Texts

IDENTITY = np.dtype([("key", "<u8"), ("check", "<u4")])
SECRET_BYTES = 16
_SLOT = np.dtype([("key", "<u8"), ("check", "<u4"), ("value", "<u4")])
_LOW_32 = 0xFFFFFFFF


def identities(ids: Texts, secret: bytes) -> Array:
    found = np.empty(len(ids), IDENTITY)
    _identify(ids.data, ids.starts, ids.sizes, np.frombuffer(secret, "<u8"), found)
    return found


def identities_of(records: Array) -> Array:
    """A copy of the identities that wider records start with."""
    found = np.empty(len(records), IDENTITY)
    found["key"], found["check"] = records["key"], records["check"]
    return found


class KeyIndex:
    """Maps identities to numbers from 0, in `parts` tables that each have `room` for so many."""

    def __init__(self, room: int, parts: int = 1) -> None:
        self.room = room
        self._slots, self._used = np.zeros((parts, room * 4 // 3 + 1), _SLOT), np.zeros(parts, int)

    @property
    def overflowed(self) -> Array:
        """The parts that have had to turn a key away."""
        return np.asarray(self._used > self.room)

    def clear(self, part: int) -> None:
        self._slots[part].view(np.uint8)[:], self._used[part] = 0, 0

    def put(self, keys: Array, values: Array, parts: Array | None = None) -> KeyIndex:
        """A later value replaces an earlier one."""
        _put(self._slots, self._used, self.room, keys, _parts(keys, parts), values)
        return self

    def get(self, keys: Array, parts: Array | None = None) -> Array:
        """-1 where absent."""
        values = np.empty(len(keys), np.int64)
        _get(self._slots, keys, _parts(keys, parts), values)
        return values

    @classmethod
    def of_rows(cls, keys: Array) -> KeyIndex:
        """Each identity's last row."""
        return cls(2 * len(keys)).put(keys, np.arange(len(keys)))


def _parts(keys: Array, parts: Array | None) -> Array:
    return np.zeros(len(keys), np.int16) if parts is None else parts


@inline
def _rotate(word: Any, bits: int) -> Any:
    return word << np.uint64(bits) | word >> np.uint64(64 - bits)


@inline
def _sip_round(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    a, c = a + b, c + d
    b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
    a, c = _rotate(a, 32) + d, c + b
    return a, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@inline
def _little_endian(data: Array, start: int, end: int) -> Any:
    word = np.uint64(0)
    for at in range(start, end):
        word |= np.uint64(data[np.uint64(at)]) << np.uint64(8 * (at - start))
    return word


@inline
def _siphash(data: Array, start: int, size: int, secret: Array) -> Any:
    a, b = secret[0] ^ np.uint64(0x736F6D6570736575), secret[1] ^ np.uint64(0x646F72616E646F6D)
    c, d = secret[0] ^ np.uint64(0x6C7967656E657261), secret[1] ^ np.uint64(0x7465646279746573)
    tail = start + (size & ~7)
    for at in range(start, tail + 1, 8):
        if at < tail:
            word = word_at(data, at)
        else:
            word = _little_endian(data, tail, start + size) | np.uint64(size & 255) << np.uint64(56)
        a, b, c, d = _sip_round(a, b, c, d ^ word)
        a ^= word
    c ^= np.uint64(0xFF)
    for _ in range(3):
        a, b, c, d = _sip_round(a, b, c, d)
    return a ^ b ^ c ^ d


@inline
def _murmur2(data: Array, start: int, size: int) -> Any:
    multiplier, hashed, tail = 0x5BD1E995, 0x9747B28C ^ size, start + (size & ~3)
    for at in range(start, tail, 4):
        word: Any = np.int64(_little_endian(data, at, at + 4)) * multiplier & _LOW_32
        hashed = (hashed * multiplier ^ (word ^ word >> 24) * multiplier) & _LOW_32
    if size & 3:
        rest = np.int64(_little_endian(data, tail, start + size))
        hashed = (hashed ^ rest) * multiplier & _LOW_32  # type: ignore[assignment]
    hashed = (hashed ^ hashed >> 13) * multiplier & _LOW_32
    return (hashed ^ hashed >> 15) & 0x7FFFFFFF


@kernel
def _identify(data: Array, starts: Array, sizes: Array, secret: Array, found: Array) -> None:
    for i in range(len(found)):
        found[i]["key"] = _siphash(data, starts[i], int(sizes[i]), secret)
        found[i]["check"] = _murmur2(data, starts[i], int(sizes[i]))


@inline
def _slot(slots: Array, identity: Any) -> Any:
    """The slot that holds an identity, or the empty one where it would go."""
    size = np.uint64(len(slots))
    at = (identity["key"] & np.uint64(_LOW_32)) * size >> np.uint64(32)
    while slots[at]["value"] and (
        slots[at]["key"] != identity["key"] or slots[at]["check"] != identity["check"]
    ):
        at = at + np.uint64(1) if at + np.uint64(1) < size else np.uint64(0)
    return slots[at]


@kernel
def _put(slots: Array, used: Array, room: int, keys: Array, parts: Array, values: Array) -> None:
    for i in range(len(keys)):
        slot = _slot(slots[parts[i]], keys[i])
        used[parts[i]] += slot["value"] == 0
        if used[parts[i]] <= room:
            slot["key"], slot["check"] = keys[i]["key"], keys[i]["check"]
            slot["value"] = values[i] + 1


@kernel
def _get(slots: Array, keys: Array, parts: Array, values: Array) -> None:
    for i in range(len(keys)):
        values[i] = np.int64(_slot(slots[parts[i]], keys[i])["value"]) - 1
