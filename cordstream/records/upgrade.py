"""Bringing records from the layout that they were written in to the one in use.

This one function serves the state folder, backups, the changelog and forwarded batches.
"""

from collections.abc import Mapping

import numpy as np

from cordstream.compiled import Array
from cordstream.records.topic_change import TopicChange
from cordstream.records.users import Layout

PER_TOPIC_COUNTER = "counts"


def upgrade(records: Array, old: Layout, new: Layout, renames: Mapping[str, str]) -> Array:
    """A field that the old layout lacks is zero, and a topic that it lacks is at its lowest."""
    if old is new:
        return records
    change, upgraded = (
        TopicChange(old.schema, new.schema, renames),
        np.zeros(len(records), new.dtype),
    )
    for field in old.fields:
        upgraded[field] = records[field]
    upgraded["levels"][:, change.kept] = records["levels"][:, change.sources]
    for field in {name for name, *_ in old.counters} & {name for name, *_ in new.counters}:
        target, source = upgraded["counters"][field], records["counters"][field]
        if field == PER_TOPIC_COUNTER:
            target[..., change.kept] = source[..., change.sources]
        elif target.shape == source.shape:
            target[...] = source
    return upgraded
