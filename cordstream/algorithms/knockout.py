"""Knockout refinement (Bhatia and Dixit 2012): which members are the core of their segment.

Two profiles are *far* when the Jaccard distance of their sets of touched topics is over 0.3.
The paper knocks out a member who is far from more than two others, which in a large segment is
everyone. Here a member is core when the share of the segment that is far from them is no higher
than it is for four fifths of its members.
"""

from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import SLOTS, load_slots, popcounts, sum_slots
from cordstream.schema.topics import UNKNOWN

THRESHOLD = 0.3
QUANTILE = 0.8
_WITNESSES = 256  # per segment
_CACHE_SLOTS = 1 << 16


class Cores(NamedTuple):
    """Per segment, a weighted sample of its members' sets, and the highest share that is core."""

    sets: Array  # uint64 [segment, word, witness]
    weights: Array  # int64 [segment, witness]: whole, so that sums are the same on any machine
    limits: Array  # int64 [segment]: in the unit of the weights
    threshold: float


def touched(levels: Array) -> Array:
    """uint64 [profile, word]: a bit for each topic above its lowest level."""
    sets = np.zeros((len(levels), -(-levels.shape[1] // 64)), np.uint64)
    _touched(levels, sets)
    return sets


def fit_cores(
    levels: Array,
    segments: Array,
    k: int,
    weights: Array | None = None,
    threshold: float = THRESHOLD,
    quantile: float = QUANTILE,
) -> Cores:
    """From profiles and their segments. In a segment with none of them, everyone is core."""
    sets = touched(levels)
    weights = np.ones(len(levels)) if weights is None else weights
    cores = Cores(
        np.zeros((k, sets.shape[1], _WITNESSES), np.uint64),
        np.zeros((k, _WITNESSES), np.int64),
        np.zeros(k, np.int64),
        threshold,
    )
    for segment in np.unique(segments[segments >= 0]):
        members = segments == segment
        distinct, masses = _distinct(sets[members], weights[members])
        witnesses, shares = _witnesses(masses / masses.sum())
        cores.sets[segment, :, : len(witnesses)] = distinct[witnesses].T
        cores.weights[segment, : len(witnesses)] = np.rint(shares * 2**30)
        far = np.empty(len(distinct), np.int64)
        _far_weights(distinct, cores.sets[segment], cores.weights[segment], threshold, far)
        cores.limits[segment] = np.quantile(far, quantile, weights=masses, method="inverted_cdf")
    return cores


def printed_core(
    levels: Array, segments: Array, threshold: float = THRESHOLD, most_far: int = 2
) -> Array:
    """Who stays under the printed rule. It takes time in the square of the distinct sets."""
    sets, core = touched(levels), np.zeros(len(levels), np.bool_)
    for segment in np.unique(segments[segments >= 0]):
        members = segments == segment
        distinct, which, counts = np.unique(
            sets[members], axis=0, return_inverse=True, return_counts=True
        )
        far = np.empty(len(distinct), np.int64)
        spare = (0, -len(counts) % SLOTS)
        witnesses = np.ascontiguousarray(np.pad(distinct.T, [(0, 0), spare]))
        _far_weights(distinct, witnesses, np.pad(counts, spare), threshold, far)
        core[members] = far[which.ravel()] <= most_far
    return core


class CoreJudge:
    """Says who is core, remembering its answers by set."""

    def __init__(self, cores: Cores) -> None:
        self._cores = cores
        self._cache = np.zeros(_CACHE_SLOTS, np.uint64)

    def __call__(self, levels: Array, segments: Array) -> Array:
        core = np.empty(len(levels), np.bool_)
        _judge(touched(levels), segments.astype(np.int32), *self._cores, self._cache, core)
        return core


def _distinct(sets: Array, weights: Array) -> tuple[Array, Array]:
    order = np.lexsort(sets.T)
    starts = np.flatnonzero(np.r_[True, (sets[order[1:]] != sets[order[:-1]]).any(axis=1)])
    return sets[order[starts]], np.add.reduceat(weights[order], starts)


def _witnesses(shares: Array) -> tuple[Array, Array]:
    """The commonest sets at their own weight, and an even draw that stands for the rest."""
    order = np.argsort(-shares, kind="stable")
    if len(shares) <= _WITNESSES:
        return order, shares[order]
    common, rare = order[: _WITNESSES // 2], np.sort(order[_WITNESSES // 2 :])
    each = shares[rare].sum() / len(common)
    drawn = np.searchsorted(np.cumsum(shares[rare]), (np.arange(len(common)) + 0.5) * each)
    return np.r_[common, rare[drawn]], np.r_[shares[common], np.full(len(common), each)]


@kernel
def _touched(levels: Array, sets: Array) -> None:
    for i in range(len(levels)):
        for w in range(sets.shape[1]):
            word = np.uint64(0)
            for t in range(np.uint64(64 * w), np.uint64(min(64 * w + 64, levels.shape[1]))):
                word |= np.uint64(0 < levels[i, t] < UNKNOWN) << np.uint64(t & 63)
            sets[i, w] = word


@inline
def _far_weight(own: Array, sets: Array, weights: Array, threshold: float) -> int:
    """The weight of the witnesses that are far. Their number is a multiple of SLOTS."""
    bar, far = int(threshold * 2**32) + 2, load_slots(sets[0]) * 0
    for at in range(0, len(weights), SLOTS):
        margin = far * 0
        for w in range(len(own)):
            theirs = load_slots(sets[w, at:])
            margin = margin + popcounts(theirs | own[w]) * bar - popcounts(theirs ^ own[w]) * 2**32
        far = far + (margin >> 63) * load_slots(weights[at:])  # 1 where the margin is negative
    return sum_slots(far)


@kernel
def _far_weights(own: Array, sets: Array, weights: Array, threshold: float, far: Array) -> None:
    for i in range(len(own)):
        far[i] = _far_weight(own[i], sets, weights, threshold)


@kernel
def _judge(
    own: Array,
    segments: Array,
    sets: Array,
    weights: Array,
    limits: Array,
    threshold: float,
    cache: Array,
    core: Array,
) -> None:
    one = np.uint64(1)
    for i in range(len(own)):
        segment = segments[i]
        if not 0 <= segment < len(limits):
            core[i] = False
            continue
        hashed = np.uint64(segment + 1) * np.uint64(0xD6E8FEB86659FD93)
        for word in own[i]:
            hashed = (hashed ^ word) * np.uint64(0x9E3779B97F4A7C15)
            hashed ^= hashed >> np.uint64(29)
        # One word holds the hash and, in its lowest bit, the answer, so threads can share it.
        slot = hashed >> np.uint64(48)
        cached = cache[slot]
        if cached | one != hashed | one:
            far = _far_weight(own[i], sets[segment], weights[segment], threshold)
            cached = cache[slot] = (hashed & ~one) | np.uint64(far <= limits[segment])
        core[i] = cached & one
