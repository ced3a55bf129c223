"""A second way to a nearby entry of the CF-tree, for profiles that touch few of many topics.

A node is steered by the median of its children. Where most topics are untouched in most profiles,
every median is the empty profile, and a descent ends in an arbitrary leaf. Similar profiles then
miss each other, and the radius grows until it spans several audiences.

Such profiles share pairs of touched topics, which others seldom do. A small hash table therefore
maps each pair to the entry that a profile with that pair last joined. It only suggests entries.
The caller measures the distance to each, so a stale or colliding slot does no harm.
"""

import numpy as np

from cordstream.compiled import Array, inline
from cordstream.compiled.ops import popcount

MOST_PAIRS = 16  # of one profile


@inline
def pair_slots(code: Array, words: int, table_size: int, slots: Array) -> int:
    """Fill `slots` with the table's slot for each two successive touched topics. Returns how many.

    In a cumulative code, a run of set bits starts at a touched topic.
    """
    count, previous, one = 0, 0, np.uint64(1)
    for w in range(words):
        starts = code[w] & ~(code[w] << one)
        while starts and count < MOST_PAIRS:
            lowest = starts & (~starts + one)
            place = 64 * w + popcount(lowest - one) + 1
            mixed = np.uint64(previous << 32 | place) * np.uint64(0x9E3779B97F4A7C15)
            slots[count] = np.int64(mixed >> np.uint64(32)) & (table_size - 1)
            count, previous, starts = count + 1, place, starts ^ lowest
    return count
