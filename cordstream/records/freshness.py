"""A sketch that clears most arriving profiles, so that few users' stored records need be read."""

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.compiled.ops import prefetch
from cordstream.records.record import is_erasure, is_kind
from cordstream.schema.batch import REFUSE

_WAYS = 7
_BUCKET = _WAYS + 1  # words, which fill one cache line


class Freshness:
    """An upper bound on each user's stored `ts`, in a fixed amount of memory.

    A user hashes to a bucket of seven slots, each a timestamp and 16 bits of a key. A user with
    no slot takes the oldest one. So a user's bound is their own slot's time, or else the oldest
    in their bucket, and a profile that is no older than that cannot be stale.

    A bucket's last word has a bit set for each user who was ever erased. They are always doubted,
    since their new record must take over the floor of the stored one.
    """

    def __init__(self, newest_ms: int, erased_keys: Array, slots: int = 1 << 21) -> None:
        self._slots = np.full(slots, newest_ms << 16, np.int64)
        self._slots[_WAYS::_BUCKET] = 0
        count = len(erased_keys)
        self._note(erased_keys, np.zeros(count, np.int64), np.ones(count, bool))

    def note(self, records: Array) -> Array:
        """Learn of records, in order. Returns which of them something stored might overrule."""
        erased = is_erasure(records) | is_kind(records, REFUSE) | (records["floor"] > 0)
        return self._note(records["key"], records["ts"], erased)

    def _note(self, keys: Array, times: Array, erased: Array) -> Array:
        doubtful = np.empty(len(keys), np.bool_)
        _note(self._slots, keys.astype(np.uint64), times.astype(np.int64), erased, doubtful)
        return doubtful


@kernel
def _note(slots: Array, keys: Array, times: Array, erased: Array, doubtful: Array) -> None:
    for i in range(len(keys)):
        first = np.int64(keys[i] >> np.uint64(16)) & (len(slots) - _BUCKET)
        ahead = keys[min(i + 16, len(keys) - 1)]
        prefetch(slots, np.int64(ahead >> np.uint64(16)) & (len(slots) - _BUCKET))
        tag = np.int64(keys[i] & np.uint64(0xFFFF))
        # One pass without branches: a slot with this tag wins, else the oldest.
        best = 1 << 62
        for way in range(_WAYS):
            slot = slots[np.uint64(first + way)]
            best = min(best, (-1 if slot & 0xFFFF == tag else slot >> 16) * _BUCKET + way)
        at, marks = np.uint64(first + best % _BUCKET), np.uint64(first + _WAYS)
        slots[marks] |= np.int64(erased[i]) << (tag & 63)
        doubtful[i] = (times[i] < slots[at] >> 16) | (slots[marks] >> (tag & 63) & 1 == 1)
        if times[i] > slots[at] >> 16:
            slots[at] = times[i] << 16 | tag
