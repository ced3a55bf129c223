"""What one refinement leaves for the next."""

import zlib
from typing import Literal

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.model.segment_ids import KnownSegment

# `picked`: an analyst chose the segments, which follow the data. `pinned`: nothing moves.
Control = Literal["automatic", "picked", "pinned"]


class Baseline(msgspec.Struct, frozen=True, eq=False):
    """The audience when the segments were last considered. Only a change from it is news."""

    histogram: Array
    distance: float  # of users from the centroids in use, on average


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    control: Control = "automatic"
    refinements: int = 0
    refined_ms: int = 0
    cost: float = 0  # of the model in use, on the latest sample
    churn: float = 0  # the share of users whom the latest refinement moved
    baseline: Baseline | None = None
    segments: int | Literal["auto"] | None = None  # the setting that a daemon last refined under

    map: str = "ncsom"
    neurons: Array = msgspec.field(default_factory=lambda: np.empty((0, 0)))
    neuron_users: Array = msgspec.field(default_factory=lambda: np.empty(0))
    map_users: float = 0  # when the map was last trained afresh

    # As of the last fresh fit.
    cold_users: float = 0
    cold_cost: float = 0
    gap: bool = False  # whether the audience fell into distinct groups

    next_id: int = 1
    used_version: int = 0  # a restored state must also avoid the versions of the one it replaced
    known: list[KnownSegment] = []
    shelved: Array | None = None  # the automatic centroids that an analyst's picks displaced

    def edition(self) -> int:
        """Tells this drawing of the map from others."""
        return zlib.crc32(self.neurons.tobytes())
