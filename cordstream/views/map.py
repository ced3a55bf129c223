"""The self-organising map, cell by cell."""

import numpy as np
from msgspec import Struct

from cordstream.algorithms import ncsom
from cordstream.algorithms.pooling import LEAST_DESCRIBED, pools
from cordstream.compiled import Array
from cordstream.schema.topics import Level
from cordstream.store.reader import Reader


class Cell(Struct, kw_only=True):
    """A cell with few users is pooled with similar ones, and has the levels of the whole pool."""

    cell: int
    row: int
    column: int
    users: int  # an estimate
    pool_users: int  # how many the levels describe
    distance: float
    segment: int
    levels: dict[str, Level | None]
    mean_ranks: list[float]


class Map(Struct):
    """It has no cells while there are too few users to describe."""

    model: int
    method: str
    side: int
    cells: list[Cell]  # row by row
    edition: int = 0  # changes when the map is redrawn
    markers: dict[int, int] = {}  # by segment, a cell that stands for it


def describe_map(state: Reader) -> Map:
    with state.reading():
        model, checkpoint = state.model, state.checkpoint
        least = max(state.serving.least_users, LEAST_DESCRIBED)
        everyone = state.whole_census().total
    neurons, then = checkpoint.neurons, checkpoint.neuron_users
    side = ncsom.side_of(neurons)
    if model is None or not side or min(everyone, round(then.sum())) < least:
        return Map(0, checkpoint.map, 0, [])
    geometry, users = model.geometry, then * (everyone / then.sum())
    pool = pools(np.minimum(users, then) + 1e-9, geometry.between(neurons, neurons), least)
    weights = (pool == pool[:, None]) * users
    pool_users = weights.sum(axis=1)
    pooled = (weights / pool_users[:, None]) @ neurons
    heights = ncsom.similarity_map(geometry, neurons).round(4).tolist()
    to_segments = geometry.between(neurons, model.centroids)
    ranks = geometry.reference_ranks(pooled).tolist()
    means = geometry.per_topic(pooled * geometry.rank_of).round(2).tolist()
    cells = [
        Cell(
            cell=cell,
            row=cell // side,
            column=cell % side,
            users=round(users[cell]),
            pool_users=round(pool_users[cell]),
            distance=heights[cell],
            segment=model.ids[nearest],
            levels=model.schema.describe(ranks[cell]),
            mean_ranks=means[cell],
        )
        for cell, nearest in enumerate(to_segments.argmin(axis=1).tolist())
    ]
    markers = dict(zip(model.ids, _marked_cells(to_segments, users), strict=True))
    return Map(model.version, checkpoint.map, side, cells, checkpoint.edition(), markers)


def _marked_cells(to_segments: Array, users: Array) -> list[int]:
    """Each segment's fullest cell. One that has none takes the nearest that is not yet marked."""
    nearest = to_segments.argmin(axis=1)
    marked = {int(nearest[cell]): int(cell) for cell in np.argsort(users, kind="stable")}
    for segment, distances in enumerate(to_segments.T):
        if segment not in marked:
            taken = np.bincount([*marked.values()], minlength=len(users))
            marked[segment] = int(np.lexsort((distances, taken))[0])
    return [cell for _, cell in sorted(marked.items())]
