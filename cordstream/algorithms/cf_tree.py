"""A CF-tree of level histograms in a fixed amount of memory (Hoebel and Kreuzer 2010, §4.3).

A profile descends a height-balanced tree and joins the nearest entry of its leaf if that is
within the radius; otherwise it opens an entry. When none is left, the radius grows and the
entries are inserted again, merging, until they fit. Four things go beyond the paper:

- An entry is a count and a histogram, which add and subtract exactly.
- Each user gets a *handle* that follows their entry through merges, so that they can be
  retracted. Descending again would end at another entry.
- The commonest profiles are *protected*: each has an entry to itself, outside the radius.
- A descent that finds no entry within the radius tries the shortcuts of `cf_shortcuts`.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from cordstream.algorithms import cf_entries, cf_nodes
from cordstream.algorithms.cf_entries import FREE, MIXED, PROTECTED, PURE
from cordstream.algorithms.cf_nodes import BRANCHING
from cordstream.algorithms.cf_shortcuts import MOST_PAIRS
from cordstream.algorithms.codes import make_codebook
from cordstream.algorithms.geometry import Geometry, row_weights
from cordstream.algorithms.points import Points
from cordstream.algorithms.repeats import gather
from cordstream.compiled import Array, aligned_zeros
from cordstream.schema.errors import CordstreamError, InputError
from cordstream.schema.topics import UNKNOWN

MIN_ENTRIES = 8
MAX_ENTRIES = 1 << 24
_HANDLES_PER_ENTRY = 16
_REBUILD_BYTES_PER_ENTRY = 64 + 16 * _HANDLES_PER_ENTRY  # orderings, targets and free lists
_ROOMY, _SPARSE, _PROTECTED_SHARE = 0.75, 0.25, 0.375  # shares of the capacity
_LEAST_PROTECTED_COUNT = 3

Growth = Literal["bisect", "paper"]
_Layout = dict[str, tuple[tuple[int, ...], Any]]


def next_radius(radius: int, expected: float, seen: float) -> int:
    """The paper's step. A stream that has passed `expected` users is taken to be half over.

    >>> next_radius(0, 1e6, 4096), next_radius(1, 1e6, 4096), next_radius(4, 0, 4096)
    (1, 9, 9)
    """
    doublings = math.log2(expected / seen) if expected > seen > 0 else 1
    return math.floor(1 + radius + radius * doublings)


class Tree:
    """Give `max_entries`, `max_bytes` or both. `growth="paper"` never shortens a step."""

    def __init__(
        self,
        geometry: Geometry,
        max_entries: int | None = None,
        max_bytes: int | None = None,
        *,
        expected_users: float = 0,
        growth: Growth = "bisect",
        protect: bool = True,
    ) -> None:
        self.geometry = geometry
        self.expected_users = expected_users
        self.radii: list[int] = []  # after each rebuild since this object was made
        self._growth, self._protect = growth, protect
        self._book = make_codebook(geometry)
        self.capacity = self._capacity(max_entries or MAX_ENTRIES, max_bytes)
        self.nbytes = self._bytes(self.capacity)
        nodes, entries = (
            {name: aligned_zeros(*array) for name, array in layout.items()}
            for layout in self._layouts(self.capacity)
        )
        self.nodes, self.entries = cf_nodes.Nodes(**nodes), cf_entries.Entries(**entries)
        self._state["words"] = self._book.words // 2
        self._reindex()

    @property
    def _state(self) -> Any:
        return self.nodes.state[0]

    @property
    def radius(self) -> int:
        return int(self._state["radius"])

    @property
    def users(self) -> float:
        return float(self.entries.counts.sum())

    @property
    def live(self) -> Array:
        """The entries in use."""
        return np.flatnonzero(self.entries.kinds)

    @property
    def worn(self) -> bool:
        """Whether handles are running out. With none left, no new entry can open."""
        return bool(np.count_nonzero(self.entries.holders) > 0.9 * len(self.entries.holders))

    def absorb(self, levels: Array, weights: Array | None = None) -> Array:
        """Add profiles, with positive weights, and return a handle for each."""
        levels = self.geometry.checked(levels)
        weights = None if weights is None else row_weights(weights, len(levels))
        if gathered := gather(levels):
            handles = self._absorb(gathered.levels, gathered.weights(weights), gathered.copies)
            return handles[gathered.of_row]
        return self._absorb(
            levels, row_weights(weights, len(levels)), np.ones(len(levels), np.int32)
        )

    def _absorb(self, levels: Array, weights: Array, copies: Array) -> Array:
        if levels.max(initial=0) == UNKNOWN:
            self._state["words"] = self._book.words
        fixed = self.nodes, self.entries, self._book, self.geometry.offsets
        handles, done = np.empty(len(levels), np.int32), 0
        while True:
            done += cf_entries.absorb(
                *fixed, *(a[done:] for a in (levels, weights, copies, handles))
            )
            if done == len(levels):
                return handles
            self.rebuild()

    def retract(self, levels: Array, handles: Array) -> None:
        """Take out profiles that were absorbed with weight 1."""
        levels, handles = self.geometry.checked(levels), np.array(handles, np.int32)
        fixed = self.nodes, self.entries, self.geometry.offsets
        if len(handles) != len(levels) or cf_entries.retract(*fixed, levels, handles) < len(levels):
            raise CordstreamError("a profile was to leave the summary but is not in it")

    def release_handles(self) -> None:
        """Promise to retract nobody absorbed so far, so that a rebuild frees their handles."""
        self.entries.holders[:] = 0

    def entry_of(self, handles: Array) -> Array:
        return np.asarray(self.entries.entry_of[handles])

    def points(self) -> Points:
        """A copy of the entries to cluster. Those that know no topic are near to nothing."""
        live = self.live[self.entries.histograms.max(axis=1)[self.live] > 0]
        histograms = self.entries.histograms[live]
        geometry = Geometry(self.geometry.schema, histograms.sum(axis=0))
        return Points.from_histograms(geometry, histograms, self.entries.counts[live])

    def rebuild(self) -> None:
        """Merge entries until a quarter of the room is free, growing the radius if need be."""
        entries = self.entries
        order = self.live[np.argsort(-entries.counts[self.live], kind="stable")]
        entries.kinds[entries.kinds == PROTECTED] = PURE
        entries.kinds[self._commonest(order)] = PROTECTED
        unprotected = order[entries.kinds[order] != PROTECTED]
        targets = np.arange(self.capacity)
        radius = self._fitting_radius(unprotected, targets, len(order) - len(unprotected))
        self._plant(unprotected, radius, targets, self.capacity)
        cf_entries.merge(entries, unprotected, targets)
        held = self._held_handles()
        entries.entry_of[held] = targets[entries.entry_of[held]]
        self._state["radius"] = radius
        self.radii.append(radius)
        self._reindex(plant=False)

    def _commonest(self, order: Array) -> Array:
        """The single-profile entries that earn protection, from entries by falling count."""
        quota = int(self.capacity * _PROTECTED_SHARE) if self._protect else 0
        pure = order[self.entries.kinds[order] != MIXED]
        chosen = pure[self.entries.counts[pure] >= 2][:quota]
        # With no handle left, some entry must stay in the tree for newcomers to join.
        return np.asarray(chosen[:-1] if len(chosen) == len(order) else chosen)

    def _fitting_radius(self, order: Array, targets: Array, protected: int) -> int:
        roomy = int(self.capacity * _ROOMY) - protected
        # The radius stays if what filled the tree has since left or lost its protection.
        too_small = radius = self.radius
        most = roomy * 7 // 8
        while (standing := self._plant(order, radius, targets, most)) > most:
            too_small, radius = radius, next_radius(radius, self.expected_users, self.users)
            most = roomy
        # On dense data the paper's step can leave a handful of entries: take a shorter one.
        sparse = (self.capacity - protected) * _SPARSE if self._growth == "bisect" else 0
        while standing < sparse and radius - too_small > 1:
            middle = (too_small + radius) // 2
            if (tried := self._plant(order, middle, targets, roomy)) > roomy:
                too_small = middle
            else:
                radius, standing = middle, tried
        return radius

    def _plant(self, order: Array, radius: int, targets: Array, most: int) -> int:
        parents = self.nodes.parents
        self._state["free_node"] = _chain(parents, np.arange(1, len(parents)))
        self._state["free_nodes"] = len(parents) - 1
        self._state["root"], self._state["height"] = 0, 1
        self.nodes.sizes[0], parents[0] = 0, -1
        return cf_entries.plant(self.nodes, self.entries, order, radius, targets, most)

    def _held_handles(self) -> Array:
        held = self.entries.holders > 0
        held[self.entries.handles[self.live]] = True
        return held

    def _reindex(self, plant: bool = True) -> None:
        """Derive from the entries all that serves only to find them."""
        entries, kinds = self.entries, self.entries.kinds
        if plant:
            unprotected = np.flatnonzero((kinds == PURE) | (kinds == MIXED))
            self._plant(unprotected, -1, np.arange(self.capacity), self.capacity)
        self._state["free_entry"] = _chain(self.nodes.leaves, np.flatnonzero(kinds == FREE))
        self._state["free_handle"] = _chain(entries.entry_of, np.flatnonzero(~self._held_handles()))
        protected = np.flatnonzero(kinds == PROTECTED)
        cf_entries.remember(entries, protected)
        # A newcomer must clearly beat the rarest protected profile, or the two would take turns.
        crowded = len(protected) >= int(self.capacity * _PROTECTED_SHARE)
        bar = 2 * entries.counts[protected].min() if crowded else _LEAST_PROTECTED_COUNT
        self._state["protect_from"] = min(bar, 1 << 60) if self._protect else 1 << 60

    def dump(self) -> dict[str, Array]:
        """The entries and handles, from which `load` makes the nodes again."""
        entries, live, held = self.entries, self.live, np.flatnonzero(self._held_handles())
        return {
            "radius": np.array([self.radius]),
            "entries": live,
            "handles": held,
            **{f"entry_{name}": getattr(entries, name)[live] for name in _PER_ENTRY},
            **{key: getattr(entries, name)[held] for key, name in _PER_HANDLE.items()},
        }

    def load(self, arrays: Mapping[str, Array]) -> None:
        """Fill an empty tree with a dump of one of the same geometry and capacity."""
        for name in _PER_ENTRY:
            getattr(self.entries, name)[arrays["entries"]] = arrays[f"entry_{name}"]
        for key, name in _PER_HANDLE.items():
            getattr(self.entries, name)[arrays["handles"]] = arrays[key]
        self._state["radius"] = arrays["radius"][0]
        if arrays["entry_codes"][:, self._book.words // 2 :].any():
            self._state["words"] = self._book.words
        self._reindex()

    def _layouts(self, capacity: int) -> tuple[_Layout, _Layout]:
        words, handles = self._book.words, capacity * _HANDLES_PER_ENTRY
        nodes = capacity // (cf_nodes.LEAST_FILL - 1) + 4  # enough if every node is at its least
        return {
            "state": ((1,), cf_nodes.STATE),
            "codes": ((nodes, words, BRANCHING), np.uint64),
            "children": ((nodes, BRANCHING), np.int32),
            "sizes": ((nodes,), np.int32),
            "parents": ((nodes,), np.int32),
            "leaves": ((capacity,), np.int32),
            "scratch": ((3, BRANCHING), np.int64),
            "probe": ((words,), np.uint64),
            "pivot": ((words,), np.uint64),
        }, {
            "kinds": ((capacity,), np.uint8),
            "counts": ((capacity,), np.float64),
            "histograms": ((capacity, self.geometry.n_cells), np.float64),
            "codes": ((capacity, words), np.uint64),
            "handles": ((capacity,), np.int32),
            "entry_of": ((handles,), np.int32),
            "holders": ((handles,), np.int32),
            "common": ((2 << capacity.bit_length(),), cf_entries.COMMON),
            "shortcuts": ((1 << (capacity * min(words // 2, MOST_PAIRS)).bit_length(),), np.int32),
            "pairs": ((MOST_PAIRS,), np.int64),
        }

    def _bytes(self, capacity: int) -> int:
        arrays = [array for layout in self._layouts(capacity) for array in layout.values()]
        held = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in arrays)
        return held + capacity * _REBUILD_BYTES_PER_ENTRY

    def _capacity(self, max_entries: int, max_bytes: int | None) -> int:
        if not MIN_ENTRIES <= max_entries <= MAX_ENTRIES:
            raise InputError(f"a summary holds {MIN_ENTRIES} to {MAX_ENTRIES:,} entries")
        if max_bytes is None:
            return max_entries
        if max_bytes < (least := self._bytes(MIN_ENTRIES)):
            raise InputError(f"a summary of these topics needs at least {least:,} bytes of memory")
        return bisect_right(range(max_entries + 1), max_bytes, key=self._bytes) - 1


_PER_ENTRY = ("kinds", "counts", "histograms", "codes", "handles")
_PER_HANDLE = {"handle_homes": "entry_of", "handle_holders": "holders"}  # by their stored names


def _chain(links: Array, free: Array) -> int:
    """Link `free` into a list, and return its head."""
    links[free[:-1]] = free[1:]
    links[free[-1:]] = -1
    return int(free[0]) if len(free) else -1
