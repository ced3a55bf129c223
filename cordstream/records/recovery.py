"""Joining users' records from before the loss of a changelog with what has arrived since."""

import numpy as np

from cordstream.records.record import is_absent, is_kind, is_profile, is_removal
from cordstream.records.users import Users
from cordstream.schema.batch import SUPPRESS


def recovered(before: Users, since: Users, rate: float) -> Users:
    """Where both have counts, those are added; the caller then cuts them into levels again.

    The logged views and the links are then the earlier record's. `rate` is that of decay.
    """
    old, new, erased_since = before.records, since.records, since.records["floor"] > 0
    held = np.where(is_removal(old), old["floor"], old["ts"])
    counted = np.zeros(len(old), bool)
    if old.dtype["counters"].names:
        counted = (old["counters"]["latest"] > 0) & (new["counters"]["latest"] > 0)
    outranks = ~is_removal(old) & (counted | ~is_profile(old))
    stands = (
        is_absent(new) | is_kind(old, SUPPRESS) | (~erased_since & (outranks | (new["ts"] < held)))
    )
    users = Users.concatenate([since, before])[np.arange(len(old)) + len(old) * stands]
    records = users.records
    for field in ("floor", "lead"):
        records[field] = np.where(old["floor"] > new["floor"], old[field], new[field])
    records["floor"] = np.maximum(records["floor"], (held + 1) * erased_since)
    if len(both := np.flatnonzero(counted & stands)):
        counters, parts = records["counters"], (old["counters"][both], new["counters"][both])
        latest = np.maximum(parts[0]["latest"], parts[1]["latest"])
        faded = (p["counts"] * 2.0 ** ((p["latest"] - latest) * rate)[:, None] for p in parts)
        counters["latest"][both], counters["counts"][both] = latest, sum(faded)
        for field in ("ts", "received"):
            records[field][both] = np.maximum(old[field], new[field])[both]
    return users
