"""Joining users' records from before the loss of a changelog with what has arrived since."""

from typing import TYPE_CHECKING

import numpy as np

from cordstream.compiled import Array
from cordstream.records.record import is_absent, is_profile
from cordstream.records.users import Users
from cordstream.schema.batch import SUPPRESS

if TYPE_CHECKING:
    from cordstream.profiles.counter import EventCounter


def both_counted(before: Array, since: Array) -> Array:
    """Which users have counted views in both records, with no erasure between."""
    if not before.dtype["counters"].names:
        return np.zeros(len(before), bool)
    counted = (before["counters"]["latest"] > 0) & (since["counters"]["latest"] > 0)
    return np.asarray(counted & is_profile(before) & is_profile(since) & (since["floor"] == 0))


def recovered(users: Users, since: Array, counter: "EventCounter | None") -> Users:
    """`counter` is needed only if `both_counted` finds anyone."""
    before, erased_since = users.records, since["floor"] > 0
    held = np.where(is_profile(before), before["ts"], before["floor"])
    older = is_absent(since) | (before["kind"] == SUPPRESS) | (~erased_since & (since["ts"] < held))
    records = np.where(older, before, since)
    for field in ("floor", "lead"):
        records[field] = np.where(before["floor"] > since["floor"], before[field], since[field])
    records["floor"] = np.maximum(records["floor"], (held + 1) * erased_since)
    if counter and len(both := np.flatnonzero(both_counted(before, since))):
        records["counters"][both] = counter.summed(
            before["counters"][both], since["counters"][both]
        )
        counts = records["counters"]["counts"][both]
        records["levels"][both], records["scaled_from"][both] = counter.rule.cut(counts)
    records["id_size"] = users.ids.sizes
    return Users(records, users.ids)
