"""From a draft to the model that is published."""

import numpy as np

from cordstream.algorithms.geometry import Geometry, row_weights
from cordstream.algorithms.knockout import CoreJudge, fit_cores
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.algorithms.tiers import fit_tiers
from cordstream.compiled import Array
from cordstream.model.census import WEIGHT_BINS, Census
from cordstream.model.draft import Draft
from cordstream.model.model import Change, Model
from cordstream.model.naming import name_segments
from cordstream.model.snapshot import Sample


def build_model(
    draft: Draft,
    ids: list[int],
    sample: Sample,
    *,
    version: int,
    created_ms: int,
    changes: list[Change],
    picks: Array | None,
    publishes_tiers: bool,
) -> Model:
    order, geometry = np.argsort(ids), draft.points.geometry
    draft, k = Draft(draft.points, draft.centroids[order]), len(ids)
    levels, scaled_from, weights = sample
    labels = ProfileScorer(geometry, draft.centroids)(levels).which[:, 0]
    cores = fit_cores(levels, labels, k, weights)
    mass = (labels >= 0) * row_weights(weights, len(levels))
    core = np.bincount(labels % k, mass * CoreJudge(cores)(levels, labels), k)
    sampled = np.bincount(labels % k, mass, k)
    unbalanced = Geometry(geometry.schema, geometry.audience)
    return Model(
        version=version,
        created_ms=created_ms,
        schema=geometry.schema,
        audience=geometry.audience,
        weighting=geometry.weighting,
        ids=sorted(ids),
        names=name_segments(geometry, draft.histograms),
        centroids=draft.centroids,
        users=np.rint(draft.users).astype(int).tolist(),
        census=estimate_census(draft, sorted(ids)),
        picks=None if picks is None else picks[order],
        core_shares=np.divide(core, sampled, np.ones(k), where=sampled > 0).tolist(),
        cost=sample_cost(geometry, draft.centroids, sample),
        cores=cores,
        tiers=fit_tiers(unbalanced, levels, weights, scaled_from=scaled_from),
        publishes_tiers=publishes_tiers,
        changes=changes,
    )


def sample_cost(geometry: Geometry, centroids: Array, sample: Sample) -> float:
    levels, _, weights = sample
    labels = ProfileScorer(geometry, centroids)(levels).which[:, 0]
    spread = geometry.spread(geometry.histograms(levels, labels, len(centroids), weights))
    return float(spread.sum() / max(row_weights(weights, len(levels)).sum(), 1e-12))


def estimate_census(draft: Draft, ids: list[int]) -> Census:
    seconds = np.zeros((len(ids), WEIGHT_BINS))
    if len(ids) > 1:
        bins = (100 * (1 - draft.nearest.first_weight())).astype(int)
        np.add.at(seconds, (draft.nearest.which[:, 1], bins), draft.points.counts)
    return Census(np.array(ids, np.uint32), draft.users, seconds, draft.histograms)
