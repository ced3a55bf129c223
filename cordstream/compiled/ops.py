"""Operations for kernels, stated in NumPy. `lowering` compiles each to a few instructions.

*Lanes* are 16 float32 values held in vector registers: the distances to 16 centroids at once.
*Slots* are 32 uint64 values: one word of the code of each child of a node. Lanes add and multiply,
and slots also subtract, shift and combine bits, each with its own kind or with one number.
"""

from typing import Any

import numpy as np

from cordstream.compiled import Array

LANES = 16
SLOTS = 32


def load(array: Array, start: Any) -> Array:
    """The lanes at `start` of a float32 array, counted as if it were flat."""
    return array.ravel()[start : start + LANES].copy()


def store(array: Array, start: Any, lanes: Array) -> None:
    array[start : start + LANES] = lanes


def splat(value: Any) -> Array:
    return np.full(LANES, value, np.float32)


def minimum(a: Array, b: Array) -> Array:
    return np.asarray(np.minimum(a, b))


def least(lanes: Array) -> tuple[Any, int]:
    """The smallest value and the first lane that holds it."""
    return lanes.min(), int(lanes.argmin())


def without(lanes: Array, lane: int) -> Array:
    """The same lanes, with one set to infinity."""
    return np.where(np.arange(LANES) == lane, np.float32(np.inf), lanes)


def load_slots(array: Array) -> Array:
    """The slots that a flat array of 64-bit integers starts with."""
    return array[:SLOTS].astype(np.uint64)


def store_slots(array: Array, slots: Array) -> None:
    array[:SLOTS] = slots


def popcounts(slots: Array) -> Array:
    return np.asarray(np.bitwise_count(slots), np.uint64)


def sum_slots(slots: Array) -> int:
    return int(slots.sum())


def least_slot(slots: Array, used: Any) -> int:
    """`value * SLOTS + slot` for the first smallest of the `used` slots. Values are under 2**26."""
    keys = slots.astype(np.int64) * SLOTS + np.arange(SLOTS)
    return int(keys[:used].min(initial=2**31 - 1))


def popcount(word: Any) -> int:
    return int(word).bit_count()


def word_at(data: Array, start: Any) -> Any:
    """The eight bytes at `start` of a uint8 array, as a little-endian uint64."""
    return data[start : start + 8].view("<u8")[0]


def copy_bytes(target: Array, to: Any, source: Array, start: Any, size: Any) -> None:
    target[to : to + size] = source[start : start + size]


def prefetch(array: Array, index: Any) -> None:
    """Start loading an item of an int64 array into the cache. It changes no result."""
