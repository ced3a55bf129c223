"""Which record replaces which. This is decided before anything is published.

The rules for arriving records are in `_admissions`. They need each user's stored record, which is
too slow to fetch for everyone. A sketch of recent timestamps therefore first clears the profiles
that cannot be stale.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.compiled.ops import prefetch
from cordstream.records.keys import KeyIndex, identities_of
from cordstream.records.record import ABSENT, is_absent
from cordstream.schema.batch import ALLOW, ERASE, PROFILE, SUPPRESS
from cordstream.schema.limits import MAX_AHEAD_MS

_WAYS = 8
_FOREVER = 2**47 - 1


class Admission(IntEnum):
    ACCEPTED = 0
    STALE = 1
    SUPPRESSED = 2


class Freshness:
    """An upper bound on each user's stored `ts`, in a fixed amount of memory.

    A user hashes to a bucket of eight slots, each a timestamp and 16 bits of a key. A user with
    no slot takes the oldest one. So a user's bound is their own slot's time, or else the oldest
    in their bucket, and a profile that is no older than that cannot be stale.
    """

    def __init__(self, newest_ms: int, suppressed: Array, slots: int = 1 << 21) -> None:
        self._slots = np.full(slots, newest_ms << 16, np.int64)
        self._note(suppressed, np.full(len(suppressed), _FOREVER), np.zeros(len(suppressed), int))

    def note(self, records: Array) -> Array:
        """Learn of records, in order. Returns which of them something stored might overrule."""
        kinds, ts = records["kind"], records["ts"]
        bounds = np.where(kinds == SUPPRESS, _FOREVER, ts)
        return np.asarray(self._note(records["key"], bounds, ts - records["lead"]) | (kinds > 0))

    def _note(self, keys: Array, bounds: Array, times: Array) -> Array:
        doubtful = np.empty(len(keys), np.bool_)
        _note(self._slots, keys.astype(np.uint64), bounds, times, doubtful)
        return doubtful

    def judge(self, records: Array, fetch: Callable[[Array], Array], now_ms: int) -> Array:
        """An `Admission` for each. `fetch` gives identities' stored records, ABSENT where none."""
        admissions = np.zeros(len(records), np.uint8)
        doubtful = self.note(records)
        if doubtful.any():
            keys = identities_of(records)
            asked = keys[doubtful]
            users = KeyIndex.of_rows(asked).get(keys)
            rows = np.flatnonzero(users >= 0)
            found = np.zeros(len(rows), np.uint8)
            _admissions(_times(records)[rows], users[rows], _times(fetch(asked)), now_ms, found)
            admissions[rows] = found
        return admissions


def views_count_after(stored: Array) -> Array:
    """For each stored record, a time. A view up to then belongs to a profile that was erased."""
    return np.where(stored["kind"] == ERASE, stored["ts"], -1)


def missed_erasures(erasures: Array, stored: Array) -> Array:
    """Which erasures, each a user's last, came after the record that a backup has of that user."""
    later = is_absent(stored) | (stored["ts"] - stored["lead"] <= erasures["ts"])
    later |= (erasures["kind"] == SUPPRESS) & (stored["kind"] != SUPPRESS)
    held = (stored["kind"] == erasures["kind"]) & (stored["ts"] == erasures["ts"])
    return np.asarray(later & ~held)


def _times(records: Array) -> Array:
    """[row, 3]: the kind, `ts`, and `ts` but no later than when it was sent."""
    return np.column_stack([records["kind"], records["ts"], records["ts"] - records["lead"]])


@kernel
def _note(slots: Array, keys: Array, bounds: Array, times: Array, doubtful: Array) -> None:
    for i in range(len(keys)):
        first = np.int64(keys[i] >> np.uint64(16)) & (len(slots) - _WAYS)
        ahead = keys[min(i + 16, len(keys) - 1)]
        prefetch(slots, np.int64(ahead >> np.uint64(16)) & (len(slots) - _WAYS))
        tag = np.int64(keys[i] & np.uint64(0xFFFF))
        # One pass without branches: a slot with this tag wins, else the oldest.
        best = 1 << 62
        for way in range(_WAYS):
            slot = slots[np.uint64(first + way)]
            best = min(best, (-1 if slot & 0xFFFF == tag else slot >> 16) * _WAYS + way)
        at = np.uint64(first + best % _WAYS)
        doubtful[i] = times[i] < slots[at] >> 16
        if bounds[i] > slots[at] >> 16:
            slots[at] = bounds[i] << 16 | tag


@kernel
def _admissions(
    arriving: Array, users: Array, stored: Array, now_ms: int, admissions: Array
) -> None:
    for i in range(len(arriving)):
        new, old = arriving[i], stored[users[i]]
        if new[0] == SUPPRESS:
            admission = Admission.ACCEPTED
        elif new[0] == ALLOW:
            admission = (
                Admission.ACCEPTED if old[0] == SUPPRESS and new[1] >= old[2] else Admission.STALE
            )
        elif old[0] == SUPPRESS:
            admission = Admission.SUPPRESSED
        elif old[0] == ABSENT or old[1] > now_ms + MAX_AHEAD_MS:  # stamped by a wrong clock
            admission = Admission.ACCEPTED
        elif new[0] == PROFILE and old[0] == PROFILE:
            admission = Admission.ACCEPTED if new[1] >= old[1] else Admission.STALE
        else:  # a profile dated in the future must neither resist nor undo an erasure
            admission = Admission.ACCEPTED if new[2] >= old[2] else Admission.STALE
        admissions[i] = admission.value
        if admission == Admission.ACCEPTED:
            old[0], old[1], old[2] = new[0], new[1], new[2]
