"""A model: the segments as published. It never changes; refinement makes a new one."""

from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from cordstream.algorithms.geometry import Geometry, Weighting
from cordstream.algorithms.knockout import CoreJudge, Cores
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.algorithms.tiers import Tiers, TwoTiers
from cordstream.compiled import Array
from cordstream.model.census import Census
from cordstream.schema.memberships import WHOLE, Memberships
from cordstream.schema.topics import Schema


class Change(msgspec.Struct, frozen=True):
    """One step of lineage. `other` is the parent of a split, or the heir of a merge."""

    kind: Literal["birth", "split", "retirement", "merge", "return"]
    segment: int
    other: int | None = None


class Model(msgspec.Struct, frozen=True, dict=True, kw_only=True, eq=False):
    version: int
    created_ms: int
    schema: Schema
    audience: Array  # everyone's histogram at the last fresh fit; the geometry comes from it
    weighting: Weighting = "equal"
    ids: list[int]  # rising, so that a tie goes to the lower id
    names: list[str]
    centroids: Array  # [segment, cell]
    users: list[int]  # by first membership, estimated from the summary
    census: Census | None = None  # estimated likewise; format 1 has none
    picks: Array | None = None  # [segment, cell]: the map cells that an analyst picked, if any
    core_shares: list[float]
    cost: float  # on a sample of stored profiles
    cores: Cores
    tiers: Tiers
    publishes_tiers: bool
    changes: list[Change]

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.schema, self.audience, self.weighting)

    @cached_property
    def _unbalanced(self) -> Geometry:
        """For tiers: a rare topic says more of a user's taste, but no more of their engagement."""
        return Geometry(self.schema, self.audience)

    @cached_property
    def estimates(self) -> Census:
        if self.census:
            return self.census
        census = Census.empty(self.geometry.n_cells, self.ids)
        census.users[:] = self.users
        census.histograms[:] = self.centroids * census.users[:, None]
        return census

    @cached_property
    def scorer(self) -> ProfileScorer:
        return ProfileScorer(self.geometry, self.centroids)

    @cached_property
    def _judge(self) -> CoreJudge:
        return CoreJudge(self.cores)

    @cached_property
    def _ids(self) -> Array:
        return np.array([*self.ids, 0], np.uint32)  # index -1, no segment, reads the 0

    @property
    def n_tiers(self) -> int:
        return len(self.tiers.centres)

    def places(self, ids: Array) -> Array:
        """Where these segments stand in `ids`; -1 for segment 0, which is none."""
        return self._ids[:-1].searchsorted(ids, "right") - 1

    def tiers_of(self, levels: Array, scaled_from: Array | None = None) -> TwoTiers:
        return self.tiers(self._unbalanced, levels, scaled_from)

    def score(self, levels: Array, scaled_from: Array | None = None) -> Memberships:
        nearest = self.scorer(levels)
        scored = Memberships.none(len(levels), self.version)
        rows = scored.rows
        rows["first"], rows["second"] = self._ids[nearest.which].T
        rows["weight"] = np.rint(nearest.first_weight() * WHOLE)
        rows["core"] = self._judge(np.ascontiguousarray(levels), nearest.which[:, 0])
        if self.publishes_tiers:
            tiers = self.tiers_of(levels, scaled_from)
            rows["tier"], rows["next_tier"] = tiers.which.T + 1
            rows["tier_weight"] = np.rint(tiers.first_weight * WHOLE)
        return scored


def score(model: Model | None, levels: Array, scaled_from: Array | None = None) -> Memberships:
    """Before the first model, everyone is in no segment of model 0."""
    if model:
        return model.score(levels, scaled_from)
    unscored = Memberships.none(len(levels))
    unscored.rows["weight"] = WHOLE  # unlike a profile that is all unknown, which gets published
    return unscored
