"""One model for all: in each round every worker publishes its summary, and the leader adds them."""

import uuid
from collections.abc import Sequence

import msgspec
import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.nearest import SparseRows
from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.model.snapshot import Sample, Snapshot
from cordstream.schema.topics import Schema


class Round(msgspec.Struct, frozen=True):
    """The leader's call for summaries. A rebalance ends it, so it never spans two generations."""

    forced: bool
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)


class Part(msgspec.Struct, frozen=True, eq=False):
    """One worker's snapshot, tagged with the round and the homes that it was cut from."""

    round: str
    homes: list[int]
    schema: Schema
    rows: SparseRows
    counts: Array
    sample: Sample

    @classmethod
    def of(cls, round: Round, homes: list[int], snapshot: Snapshot) -> Part:
        points = snapshot.points
        return cls(
            round.id, homes, points.geometry.schema, points.rows, points.counts, snapshot.sample
        )


def merge(parts: Sequence[Part], round: Round, schema: Schema, homes: int) -> Snapshot | None:
    """Everyone's snapshot, if this round's parts hold each home exactly once."""
    parts = [part for part in parts if part.round == round.id and part.schema == schema]
    if sorted(home for part in parts for home in part.homes) != list(range(homes)):
        return None
    parts.sort(key=lambda part: part.homes)
    rows = SparseRows(
        np.concatenate([[0], *(np.diff(part.rows.ends) for part in parts)]).cumsum(),
        np.concatenate([part.rows.cells for part in parts]),
        np.concatenate([part.rows.values for part in parts]),
    )
    counts = np.concatenate([part.counts for part in parts])
    audience = Points(Geometry(schema), rows, counts).histogram if len(counts) else None
    points = Points(Geometry(schema, audience), rows, counts)
    return Snapshot(points, Sample.concatenate([part.sample for part in parts]))
