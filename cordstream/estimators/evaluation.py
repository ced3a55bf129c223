"""A model's indices, before and after knockout."""

from collections.abc import Iterable

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.engine.model import Model
from cordstream.estimators.base import blocks
from cordstream.estimators.indices import Indices, Tally

Chunk = tuple[Array, Array | None]  # ranks, and classes numbered from 0 with -1 for no label


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    model: int
    segments: int
    unplaced: int  # users whose profile is all unknown
    knocked_out: float  # the share of the others who are not core
    before: Indices
    after: Indices


def evaluate(model: Model, neurons: Array, chunks: Iterable[Chunk]) -> Evaluation:
    """One pass over the users. An empty `neurons` leaves out the map's errors."""
    k, rows = len(model.ids), 0
    everyone, core = (Tally(model.geometry, k, neurons if neurons.size else None) for _ in "12")
    for levels, classes in chunks:
        rows += len(levels)
        for block in blocks(len(levels)):
            scored = model.score(levels[block]).rows
            segments = np.where(scored["first"], np.searchsorted(model.ids, scored["first"]), -1)
            labelled = None if classes is None else classes[block]
            everyone.add(levels[block], segments, labelled)
            core.add(levels[block], np.where(scored["core"], segments, -1), labelled)
    before, after = everyone.indices(), core.indices()
    return Evaluation(
        model=model.version,
        segments=k,
        unplaced=rows - before.users,
        knocked_out=1 - after.users / before.users if before.users else 0,
        before=before,
        after=after,
    )
