"""Counting 64-bit hashes."""

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import prefetch


def make_room(slots: Array, count: int) -> Array:
    """A table [slot, column] for so many hashes. They are in column 0, where 0 means free."""
    if 3 * count <= 2 * len(slots):
        return slots
    larger = np.zeros((1 << (2 * count).bit_length(), slots.shape[1]), np.uint64)
    _refill(larger, slots)
    return larger


@inline
def slot_of(slots: Array, hashed: np.uint64) -> int:
    """The slot that holds a hash, or the free one where it would go."""
    at = np.int64(hashed >> np.uint64(8)) & (len(slots) - 1)
    while slots[at, 0] != 0 and slots[at, 0] != hashed:
        at = (at + 1) & (len(slots) - 1)
    return at  # type: ignore[return-value]


@inline
def expect(slots: Array, hashed: np.uint64) -> None:
    """Start to load the slot of a hash that is needed soon."""
    prefetch(slots[np.int64(hashed >> np.uint64(8)) & (len(slots) - 1)], 0)


class Tally:
    """
    >>> Tally().number(np.array([7, 9, 7, 7], np.uint64)).tolist()
    [0, 0, 1, 2]
    """

    def __init__(self) -> None:
        self._slots, self._count = np.zeros((1, 2), np.uint64), 0

    def __len__(self) -> int:
        """How many different hashes it has met."""
        return self._count

    def holds(self, hashes: Array) -> Array:
        found = np.empty(len(hashes), bool)
        _holds(self._slots, hashes | np.uint64(1 << 63), found)
        return found

    def number(self, hashes: Array) -> Array:
        """For each, how many equal ones have come before it."""
        self._slots = make_room(self._slots, self._count + len(hashes))
        numbers = np.empty(len(hashes), np.uint64)
        _number(self._slots, hashes | np.uint64(1 << 63), numbers)
        self._count += int(np.count_nonzero(numbers == 0))
        return numbers


@kernel
def _refill(slots: Array, old: Array) -> None:
    for i in range(len(old)):
        if old[i, 0]:
            at = slot_of(slots, old[i, 0])
            for column in range(old.shape[1]):
                slots[at, column] = old[i, column]


@kernel
def _holds(slots: Array, hashes: Array, found: Array) -> None:
    for i in range(len(hashes)):
        found[i] = slots[slot_of(slots, hashes[i]), 0] != 0


@kernel
def _number(slots: Array, hashes: Array, numbers: Array) -> None:
    for i in range(len(hashes)):
        expect(slots, hashes[min(i + 12, len(hashes) - 1)])
        at = slot_of(slots, hashes[i])
        slots[at, 0], numbers[i] = hashes[i], slots[at, 1]
        slots[at, 1] += np.uint64(1)
