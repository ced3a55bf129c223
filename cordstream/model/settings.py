"""The config sections for the summary and the model. Each description is a line of the manual."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from cordstream.algorithms.geometry import Weighting
from cordstream.schema.limits import MAX_MAP_SIDE, MAX_SEGMENTS
from cordstream.schema.units import Duration, Size


class SummarySettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[summary]`: the CF-tree."""

    memory: Annotated[Size, Meta(description="Hard cap on the tree, rebuilds included.")] = Size(
        16 * 2**20
    )
    max_entries: Annotated[
        Annotated[int, Meta(ge=8, le=2**24)] | None, Meta(description="A further cap, in entries.")
    ] = None
    expected_users: Annotated[
        int, Meta(ge=0, description="The audience's size if known; it sets how the radius grows.")
    ] = 0


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[model]`: the segments."""

    segments: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_SEGMENTS)] | Literal["auto"],
        Meta(description="How many segments, or `auto`."),
    ] = "auto"
    weighting: Annotated[
        Weighting | None,
        Meta(
            description="`balanced` lets a small topic count as much as a large one. Default: as "
            "in the state; in a new one, `balanced` for clicks and `equal` for profiles."
        ),
    ] = None
    refine_every: Annotated[Duration, Meta(description="Time between refinements.")] = Duration(60)
    min_segment_users: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(
            description="Smaller segments are merged away and smaller map cells are pooled. "
            "50 in the daemon, 1 in `fit`."
        ),
    ] = None
    weight_tolerance: Annotated[
        float,
        Meta(ge=0, le=0.5, description="How far a weight may move before it is published again."),
    ] = 0.02
    map: Annotated[
        Literal["ncsom", "rtc"], Meta(description="The map, which also proposes segments.")
    ] = "ncsom"
    map_side: Annotated[int, Meta(ge=2, le=MAX_MAP_SIDE, description="Cells along a side.")] = 12
    publish_tiers: Annotated[bool, Meta(description="Add engagement tiers to each membership.")] = (
        False
    )
    seed: Annotated[int, Meta(ge=0, description="Seeds the random starts.")] = 0
