"""The views of the readers in hand, by which repeats are known and counts can be made again."""

from typing import Any

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.profiles.marks import (
    BY_ID,
    HASH_BITS,
    IN_FILE,
    IN_STREAM,
    UNDATED,
    UNNUMBERED,
    mix,
)
from cordstream.profiles.tally import expect, make_room, slot_of
from cordstream.profiles.users import grown
from cordstream.records.view_codec import VIEW

_LOW_32 = np.uint64(2**32 - 1)


class ViewLog:
    """Readers are numbered by the caller. Each one's views form a chain, from the newest back."""

    def __init__(self) -> None:
        self._views, self._count = np.zeros(0, VIEW), 0
        self._earlier = np.zeros(0, np.int64)  # by view: 1 + the one before it, or 0
        self._archived = np.zeros(0, bool)
        self._newest = np.zeros(0, np.int64)  # by reader: 1 + their last view, or 0
        self._lives = np.zeros(0, np.uint64)  # by reader: how often they have been cleared
        self._seen = np.zeros((1, 1), np.uint64)  # hashes of a reader, their life and a mark
        self._has_format_1 = False

    def add(self, rows: Array, views: Array, archived: bool = False, stored: bool = False) -> Array:
        """Returns which were new. `stored` views are all taken; others may be changed in place."""
        end, readers = self._count + len(rows), int(rows.max(initial=0)) + 1
        self._views, self._earlier = grown(self._views, end), grown(self._earlier, end)
        self._archived, self._seen = grown(self._archived, end), make_room(self._seen, end)
        self._reserve(readers)
        marks, weights = views["mark"].copy(), views["weight"].copy()
        self._has_format_1 |= bool(((marks > 0) & (marks <= _LOW_32)).any())
        owners = rows.astype(np.uint64) + (self._lives[rows] << np.uint64(32))
        new = np.ones(len(rows), bool)
        _sift(self._seen, owners, marks, weights, self._has_format_1, new)
        if stored:
            new[:] = True
        else:
            views["mark"], views["weight"] = marks, weights
        rows, views = (rows, views) if new.all() else (rows[new], views.compress(new))
        start, self._count = self._count, self._count + len(rows)
        self._views[start : self._count].view(np.uint8)[:] = views.view(np.uint8)
        self._archived[start : self._count] = archived
        _chain(rows.astype(np.int64), start, self._newest, self._earlier)
        return new

    def of(self, rows: Array, archived_too: bool = True) -> tuple[Array, Array]:
        """These readers' views end to end, oldest first; and how many each has."""
        self._reserve(int(rows.max(initial=0)) + 1)
        chains = self._newest[rows], self._earlier, self._archived, archived_too
        counts = np.zeros(len(rows), np.int64)
        _walk(*chains, counts, np.zeros(0, np.int64))
        places = np.empty(counts.sum(), np.int64)
        _walk(*chains, np.cumsum(counts), places)
        return self._views.take(places), counts

    def clear(self, rows: Array) -> None:
        self._reserve(int(rows.max(initial=0)) + 1)
        self._newest[rows] = 0
        self._lives[rows] += np.uint64(1)

    def _reserve(self, readers: int) -> None:
        self._newest, self._lives = grown(self._newest, readers), grown(self._lives, readers)


@inline
def _key(owner: Any, mark: Any) -> Any:
    return mix(mark, owner + np.uint64(1)) | np.uint64(1)


@inline
def _has(seen: Array, owner: Any, mark: Any) -> bool:
    return bool(seen[slot_of(seen, _key(owner, mark)), 0])


@inline
def _next_numbered(seen: Array, owner: Any, hashed: Any) -> Any:
    """With the first number that the stream has not used. It is found by doubling and halving."""
    used, free = -1, 0
    while _has(seen, owner, mix(hashed, np.uint64(free)) & HASH_BITS | IN_STREAM):
        used, free = free, 2 * free + 1
    while free - used > 1:
        middle = (used + free) // 2
        taken = _has(seen, owner, mix(hashed, np.uint64(middle)) & HASH_BITS | IN_STREAM)
        used, free = (middle, free) if taken else (used, middle)
    return mix(hashed, np.uint64(free)) & HASH_BITS


@kernel
def _sift(
    seen: Array, owners: Array, marks: Array, weights: Array, has_format_1: bool, new: Array
) -> None:
    for i in range(len(marks)):
        soon = min(i + 12, len(marks) - 1)
        expect(seen, _key(owners[soon], marks[soon]))
        owner, hashed, origin = owners[i], marks[i] & HASH_BITS, marks[i] & ~HASH_BITS
        if origin == UNNUMBERED:
            hashed, origin = _next_numbered(seen, owner, hashed), IN_STREAM
        origin = BY_ID if origin == UNDATED else origin
        marks[i] = hashed | origin
        if not marks[i]:
            continue
        new[i] = not _has(seen, owner, marks[i])
        if origin == IN_STREAM and _has(seen, owner, hashed | IN_FILE):
            weights[i] = 0  # it is kept only so that the stream's next such view gets its number
        elif origin == IN_FILE:
            new[i] &= not _has(seen, owner, hashed | IN_STREAM)
        elif origin == BY_ID and has_format_1:
            new[i] &= not _has(seen, owner, hashed & _LOW_32)
        if new[i]:
            seen[slot_of(seen, _key(owner, marks[i])), 0] = _key(owner, marks[i])


@kernel
def _chain(rows: Array, start: int, newest: Array, earlier: Array) -> None:
    for i in range(len(rows)):
        earlier[start + i], newest[rows[i]] = newest[rows[i]], start + i + 1


@kernel
def _walk(
    newest: Array, earlier: Array, archived: Array, archived_too: bool, ends: Array, places: Array
) -> None:
    """With no room in `places` it counts into `ends`. Otherwise it fills backwards from them."""
    for i in range(len(newest)):
        at = newest[i]
        while at:
            if archived_too or not archived[at - 1]:
                ends[i] += -1 if len(places) else 1
                if len(places):
                    places[ends[i]] = at - 1
            at = earlier[at - 1]
