"""What stored users need over time: publishing again under a new model, and expiry."""

from typing import Any

import numpy as np

from cordstream.compiled import Array
from cordstream.schema.memberships import WHOLE

LONGEST_STOP_MS = 7 * 24 * 3600 * 1000
"""A longer gap between two runs cannot be told from a jump of the clock."""


def moved(published: Array, now: Array, tolerance: float, min_weight: float) -> Array:
    """Who must be published again. The measure is what was last sent, so drift cannot add up.

    A second segment that starts or ceases to count for ads is a change, however small the step.
    """
    counted = [(WHOLE - rows["weight"]) / WHOLE >= min_weight for rows in (published, now)]
    differs: Any = counted[0] != counted[1]
    for field in ("first", "second", "core", "tier", "next_tier"):
        differs |= published[field] != now[field]
    for field in ("weight", "tier_weight"):
        differs |= np.abs(published[field].astype(np.int32) - now[field]) > tolerance * WHOLE
    return np.asarray(differs)


def expiry_cutoff(now_ms: int, expire_after: float | None) -> float:
    return -np.inf if expire_after is None else now_ms / 1000 - expire_after


class ClockGuard:
    """Tells whether the wall clock has jumped ahead, by comparing it with a steady one."""

    def __init__(self, trusted_ms: int, jumped: bool, now_ms: int, steady: float) -> None:
        doubted = jumped or (trusted_ms and now_ms - trusted_ms > LONGEST_STOP_MS)
        self.trust(trusted_ms if doubted else now_ms, steady)

    def trust(self, now_ms: int, steady: float) -> None:
        self._offset_ms, self._furthest_ms = now_ms - 1000 * steady, 0.0

    def jumped(self, now_ms: int, steady: float, expire_after: float) -> bool:
        """A jump counts from a tenth of `expire_after`, but at least a minute and at most 1 h."""
        ahead_ms = now_ms - 1000 * steady - self._offset_ms
        # After a restart during a jump, the time spent stopped is unknown, so even a right clock
        # looks ahead. A clock that has come more than halfway back is taken to be corrected.
        corrected = ahead_ms < min(self._furthest_ms / 2, LONGEST_STOP_MS)
        if ahead_ms > 1000 * min(max(expire_after / 10, 60), 3600) and not corrected:
            self._furthest_ms = max(self._furthest_ms, ahead_ms)
            return True
        self.trust(now_ms, steady)
        return False
