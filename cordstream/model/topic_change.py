"""Carrying models over when topics are added, removed, renamed or reordered."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue
from cordstream.model.census import Census
from cordstream.model.model import Model
from cordstream.model.naming import name_segments
from cordstream.records.topic_change import TopicChange
from cordstream.schema.audiences import Audience, with_topics_renamed


def carry_model(change: TopicChange, model: Model) -> Model:
    census = carry_census(change, model.estimates)
    audience = _cells(change, model.audience[None])[0]
    return replace(
        model,
        schema=change.new,
        audience=audience,
        centroids=_cells(change, model.centroids),
        census=census,
        picks=None if model.picks is None else _cells(change, model.picks, model.picks.any(axis=1)),
        names=name_segments(Geometry(change.new, audience, model.weighting), census.histograms),
        cores=model.cores._replace(sets=_sets(change, model.cores.sets)),
    )


def carry_census(change: TopicChange, census: Census) -> Census:
    return replace(census, histograms=_cells(change, census.histograms, census.users))


def carry_catalogue(change: TopicChange, catalogue: Catalogue) -> Catalogue:
    old = catalogue.checkpoint
    checkpoint = replace(
        old,
        baseline=old.baseline if change.old == change.new else None,
        neurons=_cells(change, old.neurons) if old.neurons.size else old.neurons,
        known=[replace(known, centroids=_cells(change, known.centroids)) for known in old.known],
        shelved=None if old.shelved is None else _cells(change, old.shelved),
    )
    audiences = carry_audiences(change, catalogue.audiences)
    return replace(catalogue, schema=change.new, checkpoint=checkpoint, audiences=audiences)


def carry_audiences(change: TopicChange, audiences: dict[str, Audience]) -> dict[str, Audience]:
    names: dict[str, str | None] = dict.fromkeys(change.old.names)
    for t, source in zip(change.kept, change.sources, strict=True):
        names[change.old.names[source]] = change.new.names[t]
    return {id: with_topics_renamed(audience, names) for id, audience in audiences.items()}


def _cells(change: TopicChange, rows: Array, totals: ArrayLike = 1) -> Array:
    """Histograms or centroids. In a new topic, all of each row's total is at the lowest level."""
    old = Geometry(change.old).split(rows)
    parts = [
        np.outer(np.broadcast_to(totals, len(rows)), np.eye(size)[0]) for size in change.new.sizes
    ]
    for t, source in zip(change.kept, change.sources, strict=True):
        parts[t] = old[source]
    return np.hstack(parts).astype(rows.dtype)


def _sets(change: TopicChange, sets: Array) -> Array:
    moved = np.zeros((len(sets), -(-len(change.new) // 64), sets.shape[2]), np.uint64)
    for t, source in zip(change.kept.tolist(), change.sources.tolist(), strict=True):
        moved[:, t // 64] |= (sets[:, source // 64] >> source % 64 & 1) << t % 64
    return moved
