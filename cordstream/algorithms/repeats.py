"""Gathering the copies of each profile in a batch, which in clickstreams are most of it."""

from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import copy_bytes, word_at

_TRIAL_ROWS = 2048
_MOST_SLOTS = 1 << 17


class Gathered(NamedTuple):
    levels: Array  # in order of first appearance; a rare profile may appear twice
    copies: Array  # int32: how many rows each stands for
    of_row: Array  # int32: each row's place in the two above

    def weights(self, of_rows: Array | None) -> Array:
        """Each profile's total."""
        return self.copies.astype(float) if of_rows is None else np.bincount(self.of_row, of_rows)


def gather(levels: Array) -> Gathered | None:
    """None if the first rows hardly repeat, and gathering would only cost time."""
    if len(levels) > _TRIAL_ROWS and gather(levels[:_TRIAL_ROWS]) is None:
        return None
    slots = np.full(min(2 << len(levels).bit_length(), _MOST_SLOTS), -1, np.int32)
    distinct, (copies, of_row) = np.empty_like(levels), np.empty((2, len(levels)), np.int32)
    count = _gather(levels, slots, distinct, copies, of_row)
    return Gathered(distinct[:count], copies[:count], of_row) if count < 0.8 * len(levels) else None


@inline
def _word(row: Array, at: int) -> np.uint64:
    """Eight ranks from `at`; at the row's end, its last eight, or all if it has fewer."""
    if len(row) >= 8:
        return np.uint64(word_at(row, min(at, len(row) - 8)))
    word = np.uint64(0)
    for rank in row:
        word = word << np.uint64(8) | np.uint64(rank)
    return word


@kernel
def _gather(levels: Array, slots: Array, distinct: Array, copies: Array, of_row: Array) -> int:
    count, topics = 0, levels.shape[1]
    for i in range(len(levels)):  # apart, so that no hash waits for a mispredicted branch
        hashed = np.uint64(0)
        for at in range(0, topics, 8):
            hashed = hashed << np.uint64(23) | hashed >> np.uint64(41)
            hashed += _word(levels[i], at) * np.uint64(0x9E3779B97F4A7C15)
        hashed = (hashed * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(40)
        of_row[i] = hashed & np.uint64(len(slots) - 1)
    for i in range(len(levels)):
        slot = np.uint32(of_row[i])
        place, differing = slots[slot], np.uint64(slots[slot] < 0)
        for at in range(0, topics if place >= 0 else 0, 8):
            differing |= _word(levels[i], at) ^ _word(distinct[np.uint32(place)], at)
        if differing:
            place = slots[slot] = count
            count, copies[place] = count + 1, 0
            copy_bytes(distinct[place], 0, levels[i], 0, topics)
        of_row[i] = place
        copies[np.uint32(place)] += 1
    return count
