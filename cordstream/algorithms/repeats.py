"""Gathering the copies of each profile in a batch, which in clickstreams are most of it."""

from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import word_at

_TRIAL_ROWS = 2048
_MOST_SLOTS = 1 << 17


class Gathered(NamedTuple):
    levels: Array  # in order of first appearance; a rare profile may appear twice
    weights: Array
    copies: Array  # int32: how many rows each stands for
    of_row: Array  # int32: each row's place in the three above


def gather(levels: Array, weights: Array) -> Gathered | None:
    """None if the first rows hardly repeat, and gathering would only cost time."""
    if len(levels) > _TRIAL_ROWS and gather(levels[:_TRIAL_ROWS], weights[:_TRIAL_ROWS]) is None:
        return None
    slots = np.full(min(2 << len(levels).bit_length(), _MOST_SLOTS), -1, np.int32)
    found = Gathered(
        np.empty_like(levels), np.empty_like(weights), *np.empty((2, len(levels)), np.int32)
    )
    count = _gather(levels, weights, slots, *found)
    if count > 0.8 * len(levels):
        return None
    return Gathered(found.levels[:count], found.weights[:count], found.copies[:count], found.of_row)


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
def _gather(
    levels: Array,
    weights: Array,
    slots: Array,
    distinct: Array,
    sums: Array,
    copies: Array,
    of_row: Array,
) -> int:
    count, topics = 0, levels.shape[1]
    for i in range(len(levels)):
        hashed = np.uint64(0)
        for at in range(0, topics, 8):
            hashed = (hashed ^ _word(levels[i], at)) * np.uint64(0x9E3779B97F4A7C15)
            hashed ^= hashed >> np.uint64(32)
        slot = (hashed * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(40) & np.uint64(len(slots) - 1)
        place, differing = slots[slot], np.uint64(slots[slot] < 0)
        for at in range(0, topics if place >= 0 else 0, 8):
            differing |= _word(levels[i], at) ^ _word(distinct[place], at)
        if differing:
            place = slots[slot] = count
            count, sums[place], copies[place] = count + 1, 0, 0
            for t in range(topics):
                distinct[place, t] = levels[i, t]
        of_row[i] = place
        sums[place] += weights[i]
        copies[place] += 1
    return count
