"""The CF-tree's entries: who joins which, and their sums. `cf_tree` explains the design."""

from typing import Any, NamedTuple

import numpy as np

from cordstream.algorithms.cf_nodes import Nodes, attach, descend, detach
from cordstream.algorithms.cf_shortcuts import pair_slots
from cordstream.algorithms.codes import Codebook, encode
from cordstream.algorithms.geometry import count_profile
from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.compiled.ops import popcount

WAYS = 4  # slots per bucket of the table of common profiles

# An entry is unused, holds copies of one profile, holds several, or is kept for one alone.
FREE, PURE, MIXED, PROTECTED = range(4)

COMMON = np.dtype([("hash", np.uint64), ("entry", np.int32), ("count", np.float32)])


class Entries(NamedTuple):
    kinds: Array  # uint8 [entry]
    counts: Array  # float64 [entry]: exact for whole numbers
    histograms: Array  # float64 [entry, cell]
    codes: Array  # uint64 [entry, word]: the first profile, from which the radius is measured
    handles: Array  # int32 [entry]: what a user who joins it now is given
    entry_of: Array  # int32 [handle]: its entry; the next free handle, in an unused one
    holders: Array  # int32 [handle]: how many users hold it
    common: Array  # COMMON [slot]
    shortcuts: Array  # int32 [slot]: an entry, or -1; `cf_shortcuts` explains them
    pairs: Array  # int64 [pair]: the shortcuts' slots for the code at hand


@inline
def _hash(code: Array) -> Any:
    mixed = np.uint64(0x243F6A8885A308D3)
    for word in code:
        mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed


@inline
def _tally(common: Array, code: Array, weight: float) -> int:
    """Count a profile, Misra-Gries fashion. Returns its slot, or -1 if commoner ones keep it."""
    hashed = _hash(code)
    first = np.int64(hashed >> np.uint64(32)) & (len(common) - WAYS)
    rarest = first
    for slot in range(first, first + WAYS):
        if common[slot]["hash"] == hashed:
            common[slot]["count"] += weight
            return slot
        rarest = slot if common[slot]["count"] < common[rarest]["count"] else rarest  # type: ignore[assignment]
    record = common[rarest]
    if record["count"] > weight:
        record["count"] -= weight
        return -1
    record["hash"], record["entry"], record["count"] = hashed, -1, weight
    return int(rarest)


@kernel
def remember(entries: Entries, chosen: Array) -> None:
    """Point the table of common profiles at entries that hold one profile each."""
    for entry in chosen:
        slot = _tally(entries.common, entries.codes[entry], entries.counts[entry])
        if slot >= 0:
            entries.common[slot]["entry"] = entry
            entries.common[slot]["count"] = entries.counts[entry]


@inline
def _differing_bits(code: Array, other: Array) -> int:
    """0 only for the same profile, and never less than the distance."""
    bits = 0
    for w in range(len(code)):
        bits += popcount(code[w] ^ other[w])
    return bits


@subroutine
def _by_shortcut(
    entries: Entries, code: Array, pairs: int, nearest: int, least: int
) -> tuple[int, int]:
    """The nearest of the given entry and those that the code's pairs point to, and its distance."""
    for slot in entries.pairs[:pairs]:
        entry = np.int64(entries.shortcuts[slot])
        in_tree = entry >= 0 and PURE <= entries.kinds[entry] <= MIXED
        if in_tree and entry != nearest:
            bits = _differing_bits(code, entries.codes[entry])
            nearest, least = (entry, bits) if bits < least else (nearest, least)  # type: ignore[assignment]
    return nearest, least


@inline
def _find(nodes: Nodes, entries: Entries, code: Array, radius: int) -> tuple[int, int, int, int]:
    """`descend`, helped by the shortcuts if it ends beyond the radius.

    Returns the leaf, the entry and its distance, and how many of `entries.pairs` were filled.
    """
    leaf, entry, distance = descend(nodes, code)
    if radius == 0 or entry < 0 or distance <= radius:
        return leaf, entry, distance, 0
    pairs = pair_slots(code, len(code) // 2, len(entries.shortcuts), entries.pairs)
    entry, distance = _by_shortcut(entries, code, pairs, np.int64(entry), distance)  # type: ignore[arg-type]
    return leaf, entry, distance, pairs


@inline
def _point_shortcuts(entries: Entries, pairs: int, entry: int) -> None:
    for slot in entries.pairs[:pairs]:
        entries.shortcuts[slot] = entry


@kernel
def plant(
    nodes: Nodes, entries: Entries, order: Array, radius: int, targets: Array, most: int
) -> int:
    """Insert entries into an empty tree, noting which earlier one each would join.

    Returns how many stand alone, or `most + 1` as soon as there are more than `most`.
    """
    standing = 0
    entries.shortcuts[:] = -1
    for entry in order:
        leaf, nearest, distance, pairs = _find(nodes, entries, entries.codes[entry], radius)
        if nearest >= 0 and distance <= radius:
            targets[entry] = nearest
        else:
            targets[entry] = entry
            standing += 1
            if standing > most:
                break
            attach(nodes, leaf, entries.codes[entry], entry)
        _point_shortcuts(entries, pairs, targets[entry])
    return standing


@subroutine
def _open(nodes: Nodes, entries: Entries, kind: int) -> int:
    state = nodes.state[0]
    entry: int = state["free_entry"]
    handle = state["free_handle"]
    state["free_entry"], state["free_handle"] = nodes.leaves[entry], entries.entry_of[handle]
    entries.kinds[entry], entries.handles[entry], entries.entry_of[handle] = kind, handle, entry
    for w in range(len(nodes.probe)):
        entries.codes[entry, w] = nodes.probe[w]
    return entry


@inline
def _recall(nodes: Nodes, entries: Entries, slot: int, protect: bool) -> int:
    """The entry that this profile joined last time, if it still may; else -1."""
    entry: int = entries.common[slot]["entry"] if slot >= 0 else -1
    if entry < 0 or entries.kinds[entry] == FREE:
        return -1
    bits = _differing_bits(nodes.probe, entries.codes[entry])
    if entries.kinds[entry] == MIXED:
        return entry if bits <= nodes.state[0]["radius"] and not protect else -1
    return entry if bits == 0 else -1


@subroutine
def _place(nodes: Nodes, entries: Entries, slot: int, protect: bool) -> int:
    """The entry for the code at hand, opened if need be; -1 if the tree has no room for it."""
    state, code = nodes.state[0], nodes.probe
    leaf, entry, distance, pairs = _find(nodes, entries, code, state["radius"])
    wanted = protect or entry < 0 or distance > state["radius"]
    if wanted and state["free_handle"] >= 0:
        if state["free_entry"] < 0 or state["free_nodes"] <= state["height"]:
            return -1
        entry = _open(nodes, entries, PROTECTED if protect else PURE)
        if not protect:
            attach(nodes, leaf, code, entry)
    elif entry < 0:  # no handle is left, and only protected entries are
        return -1
    elif distance > 0:
        entries.kinds[entry] = MIXED
    if slot >= 0:
        entries.common[slot]["entry"] = entry
    _point_shortcuts(entries, 0 if protect else pairs, entry)
    return entry


@inline
def _add(entries: Entries, entry: int, ranks: Array, offsets: Array, weight: float) -> None:
    entries.counts[entry] += weight
    count_profile(ranks, weight, offsets, entries.histograms[entry])


@kernel
def absorb(
    nodes: Nodes,
    entries: Entries,
    book: Codebook,
    offsets: Array,
    levels: Array,
    weights: Array,
    copies: Array,
    handles: Array,
) -> int:
    """Add profiles, each for `copies` users, until the tree is full. Returns how many fitted."""
    state, fitted = nodes.state[0], 0
    protect_from = state["protect_from"] if state["radius"] else np.inf
    for i in range(len(levels)):
        encode(book, levels[i], nodes.probe[: state["words"]])
        slot = _tally(entries.common, nodes.probe, weights[i])
        protect = slot >= 0 and entries.common[slot]["count"] >= protect_from
        entry = _recall(nodes, entries, slot, protect)
        if entry < 0:
            entry = _place(nodes, entries, slot, protect)
        if entry < 0:
            break
        handles[i], fitted = entries.handles[entry], i + 1
    # In a loop of their own, one row's cache misses overlap with the next one's.
    for i in range(fitted):
        entries.holders[handles[i]] += copies[i]
        _add(entries, np.int64(entries.entry_of[handles[i]]), levels[i], offsets, weights[i])  # type: ignore[arg-type]
    return fitted


@subroutine
def _release(nodes: Nodes, entries: Entries, handle: int) -> None:
    state = nodes.state[0]
    entries.entry_of[handle], state["free_handle"] = state["free_handle"], handle


@kernel
def retract(nodes: Nodes, entries: Entries, offsets: Array, levels: Array, handles: Array) -> int:
    """Take out profiles of weight 1. Returns how many, stopping at a handle that nobody holds."""
    state = nodes.state[0]
    for i in range(len(levels)):
        handle = handles[i]
        if not 0 <= handle < len(entries.holders) or entries.holders[handle] == 0:
            return i
        entry = np.int64(entries.entry_of[handle])
        _add(entries, entry, levels[i], offsets, -1.0)  # type: ignore[arg-type]
        entries.holders[handle] -= 1
        if entries.holders[handle] == 0 and handle != entries.handles[entry]:
            _release(nodes, entries, handle)
        if entries.counts[entry] == 0:
            _release(nodes, entries, entries.handles[entry])
            if entries.kinds[entry] != PROTECTED:
                detach(nodes, entry)  # type: ignore[arg-type]
            entries.kinds[entry] = FREE
            nodes.leaves[entry], state["free_entry"] = state["free_entry"], entry
    return len(levels)


@kernel
def merge(entries: Entries, order: Array, targets: Array) -> None:
    """Move each entry's users into its target."""
    for entry in order:
        target = targets[entry]
        if target != entry:
            bits = _differing_bits(entries.codes[entry], entries.codes[target])
            if entries.kinds[entry] == MIXED or bits:
                entries.kinds[target] = MIXED
            entries.counts[target] += entries.counts[entry]
            entries.kinds[entry], entries.counts[entry] = FREE, 0
            for cell in range(entries.histograms.shape[1]):
                entries.histograms[target, cell] += entries.histograms[entry, cell]
                entries.histograms[entry, cell] = 0
