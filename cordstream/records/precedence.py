"""Which record replaces which, for profiles and page views alike. The rules are in `_judge`.

An erasure always takes effect, whatever its timestamp. It raises the user's *floor* above the time
of all that it erased, and input dated under the floor is ignored for good. If a fast clock has put
the floor in the future, input that arrives on time still counts, so that the user can return.

A refusal of consent is an erasure that goes by its date: what the user did afterwards stays.
"""

from collections import Counter
from enum import IntEnum
from typing import Any

import numpy as np

from cordstream.compiled import Array, inline, kernel
from cordstream.schema.batch import ALLOW, ERASE, PROFILE, REFUSE, SUPPRESS
from cordstream.schema.limits import MAX_AHEAD_MS

VIEW = REFUSE + 1
"""The kind of an arriving page view. It adds to a profile, so no later one makes it stale."""

STANDING = np.dtype([(name, np.int64) for name in ("kind", "ts", "floor", "lead")])
"""The fields of a record that decide what may replace it."""

_MOST_LATE_MS, _MOST_EARLY_MS = 5000, 1000  # for input to be on time


class Admission(IntEnum):
    ACCEPTED = 0
    STALE = 1
    SUPPRESSED = 2


def standings(records: Array) -> Array:
    found = np.empty(len(records), STANDING)
    for field in STANDING.names or ():
        found[field] = records[field]
    return found


def set_standings(records: Array, rows: Array | slice, found: Array) -> None:
    for field in STANDING.names or ():
        records[field][rows] = found[field]


def judge(arriving: Array, users: Array, stored: Array, now_ms: int) -> Array:
    """An `Admission` for each arriving standing, in order. `stored[users[i]]` is its user's.

    Each accepted one updates its user's standing, and is then overwritten with the result.
    """
    admissions = np.zeros(len(arriving), np.uint8)
    _judge(arriving, users, stored, now_ms, admissions)
    return admissions


def count_outcomes(admissions: Array, erases: Array) -> Counter[str]:
    accepted, stale, suppressed = np.bincount(admissions, minlength=len(Admission)).tolist()
    erased = int(np.count_nonzero(erases & (admissions == Admission.ACCEPTED)))
    return Counter(accepted=accepted - erased, erased=erased, stale=stale, suppressed=suppressed)


def raise_floors(found: Array, rows: Array, floors: Array, now_ms: int) -> None:
    """For users who keep what they did from then on."""
    found["floor"][rows] = np.maximum(found["floor"][rows], floors)
    found["lead"][rows] = np.clip(found["floor"][rows] - now_ms, 0, MAX_AHEAD_MS)


def missed_erasures(erasures: Array, stored: Array) -> Array:
    """Which erasures, each a user's last, came after the record that a backup has of that user."""
    lifted = (stored["kind"] == SUPPRESS) != (erasures["kind"] == SUPPRESS)
    return np.asarray(erasures["floor"] + lifted > stored["floor"])


@inline
def _believed(time_ms: int, now_ms: int) -> int:
    """No input is accepted this far ahead, so such a time was stored under a wrong clock."""
    return time_ms if time_ms <= now_ms + MAX_AHEAD_MS + 1 else 0


@inline
def _was_erased(ts: int, old: Any, now_ms: int) -> bool:
    if ts >= old["floor"]:
        return False
    on_time = now_ms - _MOST_LATE_MS <= ts <= now_ms + _MOST_EARLY_MS
    after_erasure = ts >= _believed(old["floor"] - old["lead"], now_ms)
    # The last of the erased input lies just under the floor, and must never pass for new.
    return not (on_time and after_erasure and ts + _MOST_EARLY_MS < old["floor"])


@inline
def _admission(new: Any, old: Any, now_ms: int) -> Admission:
    if new["kind"] == ALLOW:
        lifts = old["kind"] == SUPPRESS and new["ts"] >= _believed(old["ts"], now_ms)
        return Admission.ACCEPTED if lifts else Admission.STALE
    if old["kind"] == SUPPRESS and new["kind"] != SUPPRESS:
        return Admission.SUPPRESSED
    if new["kind"] == REFUSE:
        later = old["kind"] == PROFILE and new["ts"] < old["ts"]
        misdated = new["ts"] <= now_ms + _MOST_EARLY_MS < old["ts"]
        stale = new["ts"] < _believed(old["floor"], now_ms) - old["lead"] or (
            later and not misdated
        )
        return Admission.STALE if stale else Admission.ACCEPTED
    if new["kind"] in (PROFILE, VIEW) and _was_erased(new["ts"], old, now_ms):
        return Admission.STALE
    if new["kind"] == old["kind"] == PROFILE and new["ts"] < _believed(old["ts"], now_ms):
        return Admission.STALE
    return Admission.ACCEPTED


@inline
def _erase(new: Any, old: Any, now_ms: int) -> None:
    floor, held = _believed(old["floor"], now_ms), _believed(old["ts"], now_ms)
    if old["kind"] == PROFILE and max(held, floor) > new["ts"]:
        floor = max(held, floor) + 1
    old["floor"] = max(floor, new["floor"], new["ts"] + (new["kind"] == REFUSE), 1)
    old["lead"] = min(max(old["floor"] - now_ms, 0), MAX_AHEAD_MS)
    old["ts"] = max(min(new["ts"], now_ms), held if old["kind"] == SUPPRESS else 0)
    old["kind"] = ERASE if new["kind"] == REFUSE else new["kind"]


@kernel
def _judge(arriving: Array, users: Array, stored: Array, now_ms: int, admissions: Array) -> None:
    for i in range(len(arriving)):
        new, old = arriving[i], stored[users[i]]
        admissions[i] = _admission(new, old, now_ms).value
        if admissions[i] != Admission.ACCEPTED.value:
            continue
        if new["kind"] in (PROFILE, VIEW):
            held = _believed(old["ts"], now_ms) if old["kind"] == PROFILE else 0
            old["kind"], old["ts"] = PROFILE, max(held, new["ts"])
        else:
            _erase(new, old, now_ms)
        new["kind"], new["ts"] = old["kind"], old["ts"]
        new["floor"], new["lead"] = old["floor"], old["lead"]
