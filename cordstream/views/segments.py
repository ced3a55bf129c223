"""The segments of a model: for HTTP, the command line and the segments topic."""

from typing import Any

import msgspec
import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue, Event
from cordstream.model.census import Census
from cordstream.model.model import Model
from cordstream.schema.segments import Segment, Segments, Shares
from cordstream.store.reader import Reader


def _levels(geometry: Geometry, histogram: Array, users: float) -> Shares:
    """Per topic, the share of the users at each level. The rest are unknown."""
    parts = geometry.split((histogram / max(users, 1)).round(6))
    return {name: part.tolist() for name, part in zip(geometry.schema.names, parts, strict=True)}


def _unknown(geometry: Geometry, histogram: Array, users: float) -> dict[str, float]:
    shares = np.maximum(users - geometry.per_topic(histogram), 0) / max(users, 1)
    return dict(zip(geometry.schema.names, shares.round(6).tolist(), strict=True))


def describe_model(
    model: Model, catalogue: Catalogue, min_weight: float, counted: Census | None = None
) -> Segments:
    """Without a count, sizes and levels are the model's estimates from when it was made."""
    census, geometry = counted.of(model.ids) if counted else model.estimates, model.geometry
    reach, everyone = census.reach(min_weight), census.users.sum()
    segments = [
        Segment(
            id=segment,
            name=catalogue.name(model, segment),
            users=round(users),
            reach=round(reach[i]),
            share=round(float(users / max(everyone, 1)), 6),
            core_share=round(model.core_shares[i], 4),
            levels=_levels(geometry, census.histograms[i], users),
            unknown=_unknown(geometry, census.histograms[i], users),
        )
        for i, (segment, users) in enumerate(zip(model.ids, census.users, strict=True))
    ]
    return Segments(
        model=model.version,
        created_ms=model.created_ms,
        cost=round(model.cost, 4),
        segments=segments,
        audience=_levels(geometry, census.histograms.sum(axis=0), everyone),
        estimated=counted is None,
    )


def describe_segments(state: Reader) -> Segments:
    with state.reading():
        if state.model is None:
            return Segments(model=0, segments=[])
        census = state.whole_census()
        # A census with retired segments, or without a new one, has yet to follow the model.
        counted, ids = set(census.sizes()), set(state.model.ids)
        lagging = counted - ids - {0} or (state.sweeping() and ids - counted)
        current = None if lagging or state.layout.version == 1 else census
        return describe_model(state.model, state.catalogue, state.serving.min_weight, current)


def segment_names(state: Reader) -> dict[int, str]:
    model = state.model
    return {segment: state.catalogue.name(model, segment) for segment in model.ids} if model else {}


def describe_catalogue(model: Model, catalogue: Catalogue, min_weight: float) -> dict[str, object]:
    """The segments topic's records for a model, by key: each segment it has or ends, and itself."""
    history: dict[int, list[Event]] = {}
    for event in catalogue.lineage:
        history.setdefault(event.segment, []).append(event)
    active = msgspec.to_builtins(describe_model(model, catalogue, min_weight).segments)
    ended: list[dict[str, Any]] = [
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
