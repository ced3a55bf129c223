"""The self-organising map, cell by cell."""

from msgspec import Struct

from cordstream.algorithms import ncsom
from cordstream.schema.topics import Level
from cordstream.store.reader import Reader


class Cell(Struct, kw_only=True):
    """A cell with too few users has no levels, since they could describe one person."""

    cell: int
    row: int
    column: int
    users: int
    distance: float
    segment: int
    levels: dict[str, Level | None] | None
    mean_ranks: list[float] | None


class Map(Struct):
    model: int
    method: str
    side: int
    cells: list[Cell]  # row by row


def describe_map(state: Reader) -> Map:
    with state.reading():
        model, checkpoint, least = state.model, state.checkpoint, state.serving.least_users
    neurons, side = checkpoint.neurons, ncsom.side_of(checkpoint.neurons)
    if model is None or not side:
        return Map(0, checkpoint.map, 0, [])
    geometry = model.geometry
    heights = ncsom.similarity_map(geometry, neurons).round(4).tolist()
    nearest = geometry.between(neurons, model.centroids).argmin(axis=1)
    ranks = geometry.reference_ranks(neurons).tolist()
    means = geometry.per_topic(neurons * geometry.rank_of).round(2).tolist()
    cells = [
        Cell(
            cell=cell,
            row=cell // side,
            column=cell % side,
            users=round(users),
            distance=heights[cell],
            segment=model.ids[nearest[cell]],
            levels=model.schema.describe(ranks[cell]) if users >= least else None,
            mean_ranks=means[cell] if users >= least else None,
        )
        for cell, users in enumerate(checkpoint.neuron_users.tolist())
    ]
    return Map(model.version, checkpoint.map, side, cells)
