"""Carrying models over when topics are added, removed, renamed or reordered."""

import numpy as np
from msgspec.structs import replace

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue
from cordstream.model.model import Model
from cordstream.model.naming import name_segments
from cordstream.records.topic_change import TopicChange


def carry_model(change: TopicChange, model: Model) -> Model:
    audience = _cells(change, model.audience[None], sum(model.users))[0]
    centroids = _cells(change, model.centroids)
    return replace(
        model,
        schema=change.new,
        audience=audience,
        centroids=centroids,
        names=name_segments(Geometry(change.new, audience), centroids),
        cores=model.cores._replace(sets=_sets(change, model.cores.sets)),
    )


def carry_catalogue(change: TopicChange, catalogue: Catalogue) -> Catalogue:
    before = catalogue.checkpoint
    checkpoint = replace(
        before, centroids=_cells(change, before.centroids), neurons=_cells(change, before.neurons)
    )
    return replace(catalogue, schema=change.new, checkpoint=checkpoint)


def _cells(change: TopicChange, rows: Array, lowest: float = 1) -> Array:
    if not rows.size:
        return rows
    old = Geometry(change.old).split(rows)
    parts = [np.eye(size)[[0] * len(rows)] * lowest for size in change.new.sizes]
    for t, source in zip(change.kept, change.sources, strict=True):
        parts[t] = old[source]
    return np.hstack(parts)


def _sets(change: TopicChange, sets: Array) -> Array:
    moved = np.zeros((len(sets), -(-len(change.new) // 64), sets.shape[2]), np.uint64)
    for t, source in zip(change.kept.tolist(), change.sources.tolist(), strict=True):
        moved[:, t // 64] |= (sets[:, source // 64] >> source % 64 & 1) << t % 64
    return moved
