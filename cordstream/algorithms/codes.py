"""Profiles as bit codes whose Hamming distance is their rank distance.

An ordered topic has one bit per step, set up to the user's level. Unequal steps, topic weights
and unordered topics get bits in proportion, so there the distance is a rounded one. That is
enough to choose an entry; everything published is computed from the exact histograms.
"""

from typing import NamedTuple

import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array, inline
from cordstream.schema.topics import UNKNOWN

_MOST_BITS_PER_STEP = 4


class Codebook(NamedTuple):
    """Word `w` of a code is the OR of `bits[piece, rank + 1]` over the pieces of that word.

    A code's first half holds the levels, and its second half marks the bits that are unknown.
    """

    ends: Array  # int64 [word + 1]: the range of pieces in each word
    topics: Array  # int64 [word]: the first piece's topic; each later piece has the next
    bits: Array  # uint64 [piece, rank + 1]; UNKNOWN + 1 wraps to 0

    @property
    def words(self) -> int:
        return len(self.ends) - 1


@inline
def encode(book: Codebook, ranks: Array, code: Array) -> None:
    """Fill `code` with the first words of a profile's."""
    for w in range(len(code)):
        word, topic = np.uint64(0), np.uint64(book.topics[w])
        for piece in range(np.uint64(book.ends[w]), np.uint64(book.ends[w + 1])):
            word |= book.bits[piece, np.uint8(ranks[topic] + np.uint8(1))]
            topic += np.uint64(1)
        code[w] = word


def make_codebook(geometry: Geometry) -> Codebook:
    patterns = _patterns(geometry)
    owner = np.repeat(np.arange(len(patterns)), [pattern.shape[1] for pattern in patterns])
    levels = np.zeros((geometry.sizes.max() + 1, len(owner)), np.uint64)
    for t, pattern in enumerate(patterns):
        levels[1 : 1 + len(pattern), owner == t] = pattern
    unknowns = np.zeros_like(levels)
    unknowns[(UNKNOWN + 1) % 256] = 1

    ends, topics, bits = [0], [], []
    for half in (levels, unknowns):
        for start in range(0, len(owner), 64):
            owners = owner[start : start + 64]
            placed = half[:, start : start + 64] << np.arange(len(owners), dtype=np.uint64)
            topics.append(owners[0])
            bits += [placed[:, owners == t].sum(axis=1) for t in np.unique(owners)]
            ends.append(len(bits))
    return Codebook(np.array(ends), np.array(topics), np.array(bits))


def _patterns(geometry: Geometry) -> list[Array]:
    """Per topic, [level, bit]."""
    unit_patterns, lengths = [], []
    for topic, start in zip(geometry.schema.topics, geometry.lowest, strict=True):
        size = len(topic.levels)
        if topic.ordered or size == 2:
            unit_patterns.append(np.tri(size, size - 1, -1))
            lengths.append(np.diff(geometry.delta[start, :size]))
        else:  # two levels differ in two bits, each worth half
            unit_patterns.append(np.eye(size))
            lengths.append(np.full(size, topic.weight / 2))
    every = np.concatenate(lengths)
    unit = max(every.min(), every.mean() / _MOST_BITS_PER_STEP)
    return [
        np.repeat(pattern, np.maximum(np.rint(length / unit), 1).astype(int), axis=1)
        for pattern, length in zip(unit_patterns, lengths, strict=True)
    ]
