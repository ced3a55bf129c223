"""Bringing records from the layout that they were written in to the one in use.

This one function serves the state folder, backups, the changelog and forwarded batches.
"""

import numpy as np

from cordstream.compiled import Array
from cordstream.records import tails
from cordstream.records.record import is_erasure
from cordstream.records.topic_change import TopicChange
from cordstream.records.users import Layout, Users
from cordstream.records.view_codec import VIEW
from cordstream.schema.texts import Texts


def upgrade(users: Users, old: Layout, new: Layout, change: TopicChange | None = None) -> Users:
    upgraded = Users(upgrade_records(users.records, old, new, change), users.texts)
    if old.version > 1 or not old.counters:
        return upgraded
    # Format 1 kept 32 bits of each reader's last event ids. They become views of no weight.
    counters = users.records["counters"]
    rows, places = np.nonzero(counters["seen"])
    views = np.zeros(len(rows), VIEW)
    views["mark"], views["ts"] = counters["seen"][rows, places], counters["latest"][rows]
    counts = np.bincount(rows, minlength=len(users))
    return tails.with_tails(upgraded.records, upgraded.ids, views, counts, Texts.empty(len(users)))


def upgrade_records(
    records: Array, old: Layout, new: Layout, change: TopicChange | None = None
) -> Array:
    """A field that the old layout lacks is zero, and a topic that it lacks is at its lowest."""
    if old is new:
        return records
    upgraded = np.zeros(len(records), new.dtype)
    kept, sources = (change.kept, change.sources) if change else (slice(None), slice(None))
    for field in old.fields:
        upgraded[field] = records[field]
    if "floor" not in old.fields:  # an erasure's own time served as one
        upgraded["floor"], upgraded["lead"] = records["ts"] * is_erasure(records), 0
    upgraded["levels"][:, kept] = records["levels"][:, sources]
    for field in {name for name, *_ in old.counters} & {name for name, *_ in new.counters}:
        target, source = upgraded["counters"][field], records["counters"][field]
        if field == "counts":
            target[:, kept] = source[:, sources]
        else:
            target[:] = source
    return upgraded
