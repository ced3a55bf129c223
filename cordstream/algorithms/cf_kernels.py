"""The CF-tree's arrays and compiled operations. `cf_tree` owns them and explains the design."""

from typing import Any, NamedTuple

import numpy as np

from cordstream.algorithms.codes import Codebook
from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.ops import popcount
from cordstream.schema.topics import UNKNOWN

BRANCHING = 32
LEAST_FILL = BRANCHING // 4  # of each half of a split
WAYS = 4  # slots per bucket of the table of common profiles

# An entry is unused, holds copies of one profile, holds several, or is kept for one alone.
FREE, PURE, MIXED, PROTECTED = range(4)

# The scalars of a tree. Unused nodes, entries and handles form lists that end in -1.
STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("root", "height", "radius", "words", "protect_from"),
            *("free_node", "free_nodes", "free_entry", "free_handle"),
        )
    ]
)
COMMON = np.dtype([("hash", np.uint64), ("entry", np.int32), ("count", np.float32)])


class Nodes(NamedTuple):
    state: Array  # STATE [1]; `words` of a code are compared: half of them until one is unknown
    codes: Array  # uint64 [node, word, slot]: by column, so that all slots compare at once
    children: Array  # int32 [node, slot]: nodes, or entries in a leaf
    sizes: Array  # int32 [node]
    parents: Array  # int32 [node]; the next free node, in an unused one
    leaves: Array  # int32 [entry]: its leaf; the next free entry, in an unused one
    scratch: Array  # int64 [3, slot]
    probe: Array  # uint64 [word]: the code at hand
    pivot: Array  # uint64 [word]


class Entries(NamedTuple):
    kinds: Array  # uint8 [entry]
    counts: Array  # float64 [entry]: exact for whole numbers
    histograms: Array  # float64 [entry, cell]
    codes: Array  # uint64 [entry, word]: the first profile, from which the radius is measured
    handles: Array  # int32 [entry]: what a user who joins it now is given
    homes: Array  # int32 [handle]: its entry; the next free handle, in an unused one
    holders: Array  # int32 [handle]: how many users hold it
    common: Array  # COMMON [slot]


@inline
def _measure(nodes: Nodes, node: int, code: Array, distances: Array) -> None:
    """The distance from `code` to every slot. A topic known on one side only costs a quarter."""
    half, codes = len(code) // 2, nodes.codes[node]
    for slot in range(BRANCHING):
        distances[slot] = 0
    if nodes.state[0]["words"] == half:
        for w in range(half):
            word = code[w]
            for slot in range(BRANCHING):
                distances[slot] += popcount(codes[w, slot] ^ word)
        return
    for w in range(half):
        word, unknown = code[w], code[half + w]
        for slot in range(BRANCHING):
            theirs = codes[half + w, slot]
            differing = popcount((codes[w, slot] ^ word) & ~(theirs | unknown))
            distances[slot] += 4 * differing + popcount(theirs ^ unknown)
    for slot in range(BRANCHING):
        distances[slot] = (distances[slot] + 3) >> 2


@inline
def _descend(nodes: Nodes, code: Array) -> tuple[int, int, int]:
    """The nearest leaf, its nearest entry (-1 in an empty tree) and that entry's distance."""
    distances, child = nodes.scratch[0], nodes.state[0]["root"]
    node, best = child, 0
    for _ in range(nodes.state[0]["height"]):
        node = child
        _measure(nodes, node, code, distances)
        best, size = 1 << 40, nodes.sizes[node]
        for slot in range(BRANCHING):
            best = min(best, distances[slot] * BRANCHING + slot if slot < size else 1 << 40)
        child = nodes.children[node, best % BRANCHING] if size else -1
    return node, child, best // BRANCHING


@inline
def _read_slot(nodes: Nodes, node: int, slot: int, code: Array) -> None:
    for w in range(len(code)):
        code[w] = nodes.codes[node, w, slot]


@inline
def _write_slot(nodes: Nodes, node: int, slot: int, code: Array, child: int) -> None:
    for w in range(len(code)):
        nodes.codes[node, w, slot] = code[w]
    nodes.children[node, slot] = child


@kernel
def _append(nodes: Nodes, node: int, code: Array, child: int, links: Array) -> None:
    _write_slot(nodes, node, nodes.sizes[node], code, child)
    nodes.sizes[node] += 1
    links[child] = node


@kernel
def _remove(nodes: Nodes, node: int, child: int) -> None:
    nodes.sizes[node] -= 1
    last = nodes.sizes[node]
    for slot in range(last):
        if nodes.children[node, slot] == child:
            for w in range(nodes.codes.shape[1]):
                nodes.codes[node, w, slot] = nodes.codes[node, w, last]
            nodes.children[node, slot] = nodes.children[node, last]


@kernel
def _new_node(nodes: Nodes) -> int:
    state = nodes.state[0]
    node: int = state["free_node"]
    state["free_node"] = nodes.parents[node]
    state["free_nodes"] -= 1
    nodes.sizes[node], nodes.parents[node] = 0, -1
    return node


@kernel
def _median(nodes: Nodes, node: int, code: Array) -> None:
    """Each bit by majority, which for cumulative codes is each topic's median level."""
    for w in range(len(code)):
        word = np.uint64(0)
        for bit in range(64 if w < nodes.state[0]["words"] else 0):
            votes, mask = 0, np.uint64(1) << np.uint64(bit)
            for slot in range(BRANCHING):
                votes += (slot < nodes.sizes[node]) & (nodes.codes[node, w, slot] & mask != 0)
            word |= mask if 2 * votes > nodes.sizes[node] else np.uint64(0)
        code[w] = word


@kernel
def _measure_from_farthest(nodes: Nodes, node: int, known: Array, distances: Array) -> None:
    farthest = 0
    for slot in range(BRANCHING):
        farthest = slot if known[slot] > known[farthest] else farthest
    _read_slot(nodes, node, farthest, nodes.pivot)
    _measure(nodes, node, nodes.pivot, distances)


@kernel
def _split(nodes: Nodes, node: int, links: Array) -> int:
    """Share a full node's children between two far-apart ones. Returns the new sibling."""
    here, there, movers = nodes.scratch[0], nodes.scratch[1], nodes.scratch[2]
    _measure_from_farthest(nodes, node, here, there)
    _measure_from_farthest(nodes, node, there, here)
    _measure_from_farthest(nodes, node, here, there)
    nearer = 0
    for slot in range(BRANCHING):
        there[slot] = (there[slot] - here[slot]) * BRANCHING + slot
        nearer += there[slot] < 0
    moving = min(max(nearer, LEAST_FILL), BRANCHING - LEAST_FILL)
    sibling = _new_node(nodes)
    for slot in range(BRANCHING):
        rank = 0
        for other in range(BRANCHING):
            rank += there[other] < there[slot]
        if rank < moving:
            movers[rank] = nodes.children[node, slot]
            _read_slot(nodes, node, slot, nodes.pivot)
            _append(nodes, sibling, nodes.pivot, movers[rank], links)
    for rank in range(moving):
        _remove(nodes, node, movers[rank])
    return sibling


@kernel
def _attach(nodes: Nodes, node: int, code: Array, entry: int) -> None:
    """Add an entry to a leaf, and split upward for as long as nodes are full."""
    state, links = nodes.state[0], nodes.leaves
    _append(nodes, node, code, entry, links)
    while nodes.sizes[node] == BRANCHING:
        sibling, parent = _split(nodes, node, links), nodes.parents[node]
        if parent < 0:
            parent = state["root"] = _new_node(nodes)
            state["height"] += 1
        else:
            _remove(nodes, parent, node)
        for child in (np.int64(node), np.int64(sibling)):
            _median(nodes, child, nodes.pivot)  # type: ignore[arg-type]
            _append(nodes, parent, nodes.pivot, child, nodes.parents)  # type: ignore[arg-type]
        node, links = parent, nodes.parents


@kernel
def _detach(nodes: Nodes, entry: int) -> None:
    """Take an entry from its leaf, and free the nodes that this empties."""
    state, node = nodes.state[0], np.int64(nodes.leaves[entry])
    _remove(nodes, node, entry)  # type: ignore[arg-type]
    while nodes.sizes[node] == 0 and node != state["root"]:
        parent = np.int64(nodes.parents[node])
        _remove(nodes, parent, node)  # type: ignore[arg-type]
        nodes.parents[node], state["free_node"] = state["free_node"], node
        state["free_nodes"] += 1
        node = parent
    if nodes.sizes[node] == 0:
        state["height"] = 1


@kernel
def plant(nodes: Nodes, codes: Array, order: Array, radius: int, targets: Array, most: int) -> int:
    """Insert entries into an empty tree, noting which earlier one each would join.

    Returns how many stand alone, or `most + 1` as soon as there are more than `most`.
    """
    standing = 0
    for entry in order:
        leaf, nearest, distance = _descend(nodes, codes[entry])
        if nearest >= 0 and distance <= radius:
            targets[entry] = nearest
        else:
            targets[entry] = entry
            standing += 1
            if standing > most:
                break
            _attach(nodes, leaf, codes[entry], entry)
    return standing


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


@kernel
def _open(nodes: Nodes, entries: Entries, kind: int) -> int:
    state = nodes.state[0]
    entry: int = state["free_entry"]
    handle = state["free_handle"]
    state["free_entry"], state["free_handle"] = nodes.leaves[entry], entries.homes[handle]
    entries.kinds[entry], entries.handles[entry], entries.homes[handle] = kind, handle, entry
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


@kernel
def _place(nodes: Nodes, entries: Entries, slot: int, protect: bool) -> int:
    """The entry for the code at hand, opened if need be; -1 if the tree has no room for it."""
    state, code = nodes.state[0], nodes.probe
    leaf, entry, distance = _descend(nodes, code)
    wanted = protect or entry < 0 or distance > state["radius"]
    if wanted and state["free_handle"] >= 0:
        if state["free_entry"] < 0 or state["free_nodes"] <= state["height"]:
            return -1
        entry = _open(nodes, entries, PROTECTED if protect else PURE)
        if not protect:
            _attach(nodes, leaf, code, entry)
    elif entry < 0:  # no handle is left, and only protected entries are
        return -1
    elif distance > 0:
        entries.kinds[entry] = MIXED
    if slot >= 0:
        entries.common[slot]["entry"] = entry
    return entry


@inline
def _add(entries: Entries, entry: int, ranks: Array, offsets: Array, weight: float) -> None:
    histogram = entries.histograms[entry]
    entries.counts[entry] += weight
    for t in range(len(ranks)):
        if ranks[t] != UNKNOWN:
            histogram[np.uint64(offsets[t] + ranks[t])] += weight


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
        ranks = levels[i]
        for w in range(state["words"]):
            word = np.uint64(0)
            for piece in range(np.uint64(book.ends[w]), np.uint64(book.ends[w + 1])):
                word |= book.bits[piece, np.uint8(ranks[book.topics[piece]] + np.uint8(1))]
            nodes.probe[w] = word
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
        _add(entries, np.int64(entries.homes[handles[i]]), levels[i], offsets, weights[i])  # type: ignore[arg-type]
    return fitted


@kernel
def _release(nodes: Nodes, entries: Entries, handle: int) -> None:
    state = nodes.state[0]
    entries.homes[handle], state["free_handle"] = state["free_handle"], handle


@kernel
def retract(nodes: Nodes, entries: Entries, offsets: Array, levels: Array, handles: Array) -> int:
    """Take out profiles of weight 1. Returns how many, stopping at a handle that nobody holds."""
    state = nodes.state[0]
    for i in range(len(levels)):
        handle = handles[i]
        if not 0 <= handle < len(entries.holders) or entries.holders[handle] == 0:
            return i
        entry = np.int64(entries.homes[handle])
        _add(entries, entry, levels[i], offsets, -1.0)  # type: ignore[arg-type]
        entries.holders[handle] -= 1
        if entries.holders[handle] == 0 and handle != entries.handles[entry]:
            _release(nodes, entries, handle)
        if entries.counts[entry] == 0:
            _release(nodes, entries, entries.handles[entry])
            if entries.kinds[entry] != PROTECTED:
                _detach(nodes, entry)  # type: ignore[arg-type]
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
