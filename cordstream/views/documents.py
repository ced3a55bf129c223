"""A state as JSON-ready documents."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from cordstream.algorithms import ncsom
from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue
from cordstream.model.census import Census
from cordstream.model.model import Model
from cordstream.schema.status import Status, SummaryStatus
from cordstream.store.reader import Reader

if TYPE_CHECKING:
    from cordstream.algorithms.cf_tree import Tree

Document = dict[str, Any]


def _levels(geometry: Geometry, histogram: Array, users: float) -> dict[str, list[float]]:
    """Per topic, the share of the users at each level. The rest are unknown."""
    parts = geometry.split((histogram / max(users, 1)).round(6))
    return {name: part.tolist() for name, part in zip(geometry.schema.names, parts, strict=True)}


def _unknown(geometry: Geometry, histogram: Array, users: float) -> dict[str, float]:
    shares = np.maximum(users - geometry.per_topic(histogram), 0) / max(users, 1)
    return dict(zip(geometry.schema.names, shares.round(6).tolist(), strict=True))


def describe_model(
    model: Model, catalogue: Catalogue, min_weight: float, counted: Census | None = None
) -> Document:
    """Without a count, sizes and levels are the model's estimates from when it was made."""
    census, geometry = counted.of(model.ids) if counted else model.estimates, model.geometry
    reach, everyone = census.reach(min_weight), census.users.sum()
    return {
        "model": model.version,
        "created_ms": model.created_ms,
        "cost": round(model.cost, 4),
        "segments": [
            {
                "id": segment,
                "name": catalogue.name(model, segment),
                "users": round(users),
                "reach": round(reach[i]),
                "share": round(float(users / max(everyone, 1)), 6),
                "core_share": round(model.core_shares[i], 4),
                "levels": _levels(geometry, census.histograms[i], users),
                "unknown": _unknown(geometry, census.histograms[i], users),
            }
            for i, (segment, users) in enumerate(zip(model.ids, census.users, strict=True))
        ],
        "audience": _levels(geometry, census.histograms.sum(axis=0), everyone),
    }


def describe_segments(state: Reader) -> Document:
    with state.snapshot():
        if state.model is None:
            return {"model": 0, "segments": []}
        census = state.whole_census()
        # A census with retired segments, or without a new one, has yet to follow the model.
        counted, ids = set(census.sizes()), set(state.model.ids)
        lagging = counted - ids - {0} or (state.sweeping() and ids - counted)
        current = None if lagging or state.layout.version == 1 else census
        return describe_model(state.model, state.catalogue, state.facts.min_weight, current)


def segment_names(state: Reader) -> dict[int, str]:
    model = state.model
    return {segment: state.catalogue.name(model, segment) for segment in model.ids} if model else {}


def describe_schema(state: Reader) -> Document:
    with state.snapshot():
        return {"topics": msgspec.to_builtins(state.schema.topics)}


def describe_map(state: Reader) -> Document:
    """Cells row by row. One with too few users shows no levels, lest it describe a person."""
    with state.snapshot():
        model, checkpoint, least = state.model, state.checkpoint, state.facts.least_users
    neurons, side = checkpoint.neurons, ncsom.side_of(checkpoint.neurons)
    if model is None or not side:
        return {"model": 0, "method": checkpoint.map, "side": 0, "cells": []}
    geometry = model.geometry
    heights = ncsom.similarity_map(geometry, neurons).round(4).tolist()
    nearest = geometry.between(neurons, model.centroids).argmin(axis=1)
    ranks = geometry.reference_ranks(neurons).tolist()
    means = geometry.per_topic(neurons * geometry.rank_of).round(2).tolist()
    cells = [
        {
            "cell": cell,
            "row": cell // side,
            "column": cell % side,
            "users": round(users),
            "distance": heights[cell],
            "segment": model.ids[nearest[cell]],
            "levels": model.schema.describe(ranks[cell]) if users >= least else None,
            "mean_ranks": means[cell] if users >= least else None,
        }
        for cell, users in enumerate(checkpoint.neuron_users.tolist())
    ]
    return {"model": model.version, "method": checkpoint.map, "side": side, "cells": cells}


def describe_history(state: Reader) -> Document:
    with state.snapshot():
        catalogue = state.catalogue
        rows = state.connection.execute(
            "SELECT version, created_ms, cost, count(*) FROM models JOIN segments"
            " ON model = version GROUP BY version ORDER BY version DESC"
        ).fetchall()
    keys = ("model", "created_ms", "cost", "segments")
    return {
        "model": catalogue.version,
        "control": catalogue.checkpoint.control,
        "models": [dict(zip(keys, row, strict=True)) for row in rows],
        "lineage": msgspec.to_builtins(catalogue.lineage),
        "sizes": msgspec.to_builtins(catalogue.sizes, str_keys=True),
    }


def describe_status(state: Reader, users: int, tree: "Tree") -> Status:
    """All that the state knows; a running daemon adds the rest."""
    model, checkpoint = state.model, state.checkpoint
    status = Status(
        users=users,
        backlog=state.unfolded(),
        summary=SummaryStatus(
            users=round(tree.users),
            entries=int(np.count_nonzero(tree.entries.kinds)),
            capacity=tree.capacity,
            bytes=tree.nbytes,
            radius=tree.radius,
        ),
        homes=state.facts.served,
        expiry_paused=state.facts.expiry_paused,
        control=checkpoint.control,
        verdict=state.catalogue.verdict,
        refined_ms=checkpoint.refined_ms,
    )
    if model:
        status.model, status.model_ms, status.segments = (
            model.version,
            model.created_ms,
            len(model.ids),
        )
        status.cost, status.churn = checkpoint.cost, checkpoint.churn
        status.drift = checkpoint.cost / model.cost - 1 if model.cost > 1e-9 else 0
    elif status.users < (least := state.facts.least_users):
        status.waiting_for = f"users: the first model needs {least}, and there are {status.users}"
    else:
        status.waiting_for = "the first refinement"
    return status


def describe_catalogue(
    model: Model, catalogue: Catalogue, min_weight: float
) -> dict[str, Document]:
    """The segments topic's records for a model, by key: each segment it has or ends, and itself."""
    history: dict[int, list[Document]] = {}
    for event in msgspec.to_builtins(catalogue.lineage):
        history.setdefault(event["segment"], []).append(event)
    active = describe_model(model, catalogue, min_weight)["segments"]
    ended: list[Document] = [
        {"id": event.segment, "name": event.name}
        for event in catalogue.lineage
        if event.model == model.version and event.segment not in model.ids
    ]
    records = {
        str(segment["id"]): segment
        | {"model": model.version, "active": is_active, "lineage": history.get(segment["id"], [])}
        for segments, is_active in ((active, True), (ended, False))
        for segment in segments
    }
    return records | {"model": {"model": model.version, "segments": model.ids}}
