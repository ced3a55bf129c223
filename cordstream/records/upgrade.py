"""Bringing records from the layout that they were written in to the one in use.

This one function serves the state folder, backups, the changelog and forwarded batches.
"""

import numpy as np

from cordstream.compiled import Array
from cordstream.records.record import is_erasure
from cordstream.records.topic_change import TopicChange
from cordstream.records.users import PER_TOPIC_COUNTER, Layout


def upgrade(records: Array, old: Layout, new: Layout, change: TopicChange | None = None) -> Array:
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
        if field == PER_TOPIC_COUNTER:
            target[..., kept] = source[..., sources]
        elif target.ndim > 1:  # the ring of event ids, whose size is a setting
            shared = min(target.shape[1], source.shape[1])
            target[:, :shared] = source[:, :shared]
        else:
            target[...] = source
    return upgraded
