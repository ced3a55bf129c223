"""Operations for kernels, stated in NumPy. `lowering` compiles each to a few instructions.

*Lanes* are 16 float32 values held in vector registers: the distances to 16 centroids at once.
"""

from typing import Any

import numpy as np

from cordstream.compiled import Array

LANES = 16


def load(array: Array, start: Any) -> Array:
    """The lanes at `start` of a flat float32 array."""
    return array[start : start + LANES].copy()


def store(array: Array, start: Any, lanes: Array) -> None:
    array[start : start + LANES] = lanes


def splat(value: Any) -> Array:
    return np.full(LANES, value, np.float32)


def add(a: Array, b: Array) -> Array:
    return np.asarray(a + b)


def multiply(a: Array, b: Array) -> Array:
    return np.asarray(a * b)


def minimum(a: Array, b: Array) -> Array:
    return np.asarray(np.minimum(a, b))


def least(lanes: Array) -> tuple[Any, int]:
    """The smallest value and the first lane that holds it."""
    return lanes.min(), int(lanes.argmin())


def without(lanes: Array, lane: int) -> Array:
    """The same lanes, with one set to infinity."""
    return np.where(np.arange(LANES) == lane, np.float32(np.inf), lanes)


def popcount(word: Any) -> int:
    return int(word).bit_count()


def word_at(data: Array, start: Any) -> Any:
    """The eight bytes at `start` of a uint8 array, as a little-endian uint64."""
    return data[start : start + 8].view("<u8")[0]


def copy_bytes(target: Array, to: Any, source: Array, start: Any, size: Any) -> None:
    target[to : to + size] = source[start : start + size]


def prefetch(array: Array, index: Any) -> None:
    """Start loading an item of an int64 array into the cache. It changes no result."""
