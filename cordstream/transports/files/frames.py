"""From events to profiles in one call."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from cordstream.clock import wall_ms
from cordstream.config import Config
from cordstream.schema.batch import PROFILE
from cordstream.schema.topics import UNKNOWN
from cordstream.transports.files import open_source


def derive_profiles(events: Any, config: Config | None = None) -> Any:
    """Count click events into a profile for each person, as `cordstream derive` does.

    `events` is a pandas, Polars or Arrow frame, or a file, a folder, or a list of those. The result
    is an Arrow table, with the column `user` and a categorical column for each topic. Unreadable
    events are left out, with a warning.

    >>> clicks = pa.table({"user": ["u1", "u1", "u2"], "url": ["/news/1", "/news/2", "/art"]})
    >>> derive_profiles(clicks).to_pydict()
    {'user': ['u1', 'u2'], 'art': ['no', 'little'], 'news': ['medium', 'no']}
    """
    with ExitStack() as stack:
        if isinstance(events, str | os.PathLike):
            events = [events]
        elif not isinstance(events, Sequence):
            copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="cordstream-frame-"))
            pyarrow.parquet.write_table(pa.table(events), copy.name, compression="none")
            events = [copy.name]
        source = stack.enter_context(
            open_source([*map(os.fspath, events)], config or Config(), wall_ms())
        )
        batches = [batch[batch.kinds == PROFILE] for batch in source.batches()]
    if source.rejected:
        warnings.warn("\n".join(source.report()), stacklevel=2)
    levels = np.concatenate([batch.levels for batch in batches])
    columns = [pa.array([user for batch in batches for user in batch.ids.strings()], pa.string())]
    for ranks, topic in zip(levels.T, source.schema.topics, strict=True):
        indices = pa.array(ranks.astype(np.int8), mask=ranks == UNKNOWN)
        columns.append(
            pa.DictionaryArray.from_arrays(indices, [*topic.levels], ordered=topic.ordered)
        )
    return pa.table(columns, names=["user", *source.schema.names])
