"""The CF-tree's nodes, which find the entry nearest to a code. `cf_tree` explains the design."""

from typing import NamedTuple

import numpy as np

from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.compiled.ops import SLOTS, least_slot, load_slots, popcounts, store_slots

BRANCHING = SLOTS
LEAST_FILL = BRANCHING // 4  # of each half of a split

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


@inline
def _distances(nodes: Nodes, node: int, code: Array) -> Array:
    """From `code` to every slot. A topic known on one side only costs a quarter."""
    half, codes = len(code) // 2, nodes.codes[node]
    if nodes.state[0]["words"] == half:
        bits: Array = popcounts(load_slots(codes[0]) ^ code[0])
        for w in range(1, half):
            bits = bits + popcounts(load_slots(codes[w]) ^ code[w])
        return bits
    quarters: Array = load_slots(codes[0]) * 0
    for w in range(half):
        theirs, ours = load_slots(codes[half + w]), code[half + w]
        unknown = theirs | ours
        differing = (load_slots(codes[w]) ^ code[w] | unknown) ^ unknown
        quarters = quarters + popcounts(differing) * 4 + popcounts(theirs ^ ours)
    return (quarters + 3) >> 2  # type: ignore[no-any-return]


@subroutine
def _measure(nodes: Nodes, node: int, code: Array, distances: Array) -> None:
    store_slots(distances, _distances(nodes, node, code))


@inline
def descend(nodes: Nodes, code: Array) -> tuple[int, int, int]:
    """The nearest leaf, its nearest entry (-1 in an empty tree) and that entry's distance."""
    node = child = nodes.state[0]["root"]
    best = 0
    for _ in range(nodes.state[0]["height"]):
        node, size = child, nodes.sizes[np.uint64(child)]
        best = least_slot(_distances(nodes, np.uint64(node), code), size)  # type: ignore[arg-type]
        child = nodes.children[np.uint64(node), np.uint64(best) % np.uint64(BRANCHING)]
        child = child if size else -1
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


@subroutine
def _append(nodes: Nodes, node: int, code: Array, child: int, links: Array) -> None:
    _write_slot(nodes, node, nodes.sizes[node], code, child)
    nodes.sizes[node] += 1
    links[child] = node


@subroutine
def _remove(nodes: Nodes, node: int, child: int) -> None:
    nodes.sizes[node] -= 1
    last = nodes.sizes[node]
    for slot in range(last):
        if nodes.children[node, slot] == child:
            for w in range(nodes.codes.shape[1]):
                nodes.codes[node, w, slot] = nodes.codes[node, w, last]
            nodes.children[node, slot] = nodes.children[node, last]


@subroutine
def _new_node(nodes: Nodes) -> int:
    state = nodes.state[0]
    node: int = state["free_node"]
    state["free_node"] = nodes.parents[node]
    state["free_nodes"] -= 1
    nodes.sizes[node], nodes.parents[node] = 0, -1
    return node


@subroutine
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


@subroutine
def _measure_from_farthest(nodes: Nodes, node: int, known: Array, distances: Array) -> None:
    farthest = 0
    for slot in range(BRANCHING):
        farthest = slot if known[slot] > known[farthest] else farthest
    _read_slot(nodes, node, farthest, nodes.pivot)
    _measure(nodes, node, nodes.pivot, distances)


@subroutine
def _split(nodes: Nodes, node: int, links: Array) -> int:
    """Share a full node's children between two far-apart ones. Returns the new sibling."""
    here, there, movers = nodes.scratch[0], nodes.scratch[1], nodes.scratch[2]
    _read_slot(nodes, node, BRANCHING - 1, nodes.pivot)
    _measure(nodes, node, nodes.pivot, there)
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
def attach(nodes: Nodes, node: int, code: Array, entry: int) -> None:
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


@subroutine
def detach(nodes: Nodes, entry: int) -> None:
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
