"""Marks, by which a view that comes a second time is known.

A mark is a hash, whose top three bits say what was hashed. An event with an id is marked by that.
One without is marked by its user, time and page, and by how many such views came before it in the
same file, or else in the stream. So two like views in one source both count, and a view that is in
two sources counts once.
"""

from typing import Any

import numpy as np

from cordstream.compiled import Array, inline

_SHIFT = np.uint64(61)
HASH_BITS = np.uint64(2**61 - 1)

FORMAT_1 = np.uint64(0) << _SHIFT  # only the low 32 bits of an id's hash
BY_ID = np.uint64(1) << _SHIFT
IN_FILE = np.uint64(2) << _SHIFT
IN_STREAM = np.uint64(3) << _SHIFT
UNNUMBERED = np.uint64(4) << _SHIFT  # becomes IN_STREAM at the reader's home
UNDATED = np.uint64(5) << _SHIFT  # as BY_ID, but the copies' times need not be near each other


def marked(hashes: Array, origin: Any) -> Array:
    return np.asarray(hashes & HASH_BITS | origin, np.uint64)


def origins(marks: Array) -> Array:
    return np.asarray(marks & ~HASH_BITS)


def _mix(hashed: Any, number: Any) -> Any:
    mixed = (hashed ^ number * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ mixed >> np.uint64(29)


def mixed(hashes: Array, numbers: Array) -> Array:
    """New hashes, of each with its number."""
    return np.asarray(_mix(hashes, numbers.astype(np.uint64)))


mix = inline(_mix)  # the same for one pair, within a kernel
