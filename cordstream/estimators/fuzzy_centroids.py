"""FuzzyCentroids as an estimator."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from cordstream.algorithms.fuzzy_centroids import FUZZIFIER, STARTS, cold_fit, refine, settle
from cordstream.algorithms.geometry import Distance, Geometry, row_weights
from cordstream.algorithms.points import Points
from cordstream.algorithms.printed import FuzzyRule
from cordstream.algorithms.seeding import grow
from cordstream.algorithms.separation import clearest
from cordstream.compiled import Array
from cordstream.estimators.base import (
    CentroidEstimator,
    Count,
    Segments,
    known,
    parameters,
    seed_of,
)
from cordstream.estimators.summary import as_users
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema


@parameters
class FuzzyCentroids(CentroidEstimator):
    """Segments whose centroids are a histogram per topic (Hoebel and Kreuzer 2010, §3.1).

    It works on the exact rows, with no summary. The defaults are the daemon's rule, and the
    printed one is `distance="expected", neighbours="all"` with a number for `fuzzifier`.
    `init` takes another estimator's `centroids_`, or a map's `proposal_`, in place of `n_init`
    random starts. `max_iter` and `tol` bound the last run, from the best start, of any rule but
    the daemon's.

    >>> X = [[0, 4], [0, 3], [4, 0], [3, 0]]
    >>> model = FuzzyCentroids(2, levels=5, random_state=0).fit(X)
    >>> model.predict([[0, 4], [4, 1]]).tolist() == model.labels_[[0, 2]].tolist(), model.cost_
    (True, 0.25)
    """

    n_segments: Segments = 8
    fuzzifier: Annotated[float, Meta(gt=1, le=100)] | Literal["auto"] = "auto"
    distance: Distance = "energy"
    neighbours: Count | Literal["all"] = 2
    init: Any = None
    n_init: Count = STARTS
    max_iter: Count = 100
    tol: Annotated[float, Meta(ge=0)] = 1e-3
    random_state: Any = None

    @property
    def _distance(self) -> Distance:
        return self.distance

    @property
    def _rule(self) -> FuzzyRule:
        fuzzifier = FUZZIFIER if self.fuzzifier == "auto" else self.fuzzifier
        neighbours = None if self.neighbours == "all" else self.neighbours
        return FuzzyRule(fuzzifier, self.distance, neighbours)

    def _fit(self, levels: Array, weights: Array | None) -> None:
        points = _distinct_points(self.schema_, levels, weights)
        rule, rng = self._rule, np.random.default_rng(seed_of(self.random_state))
        start = self._start(points, rng)
        if (rule.distance, rule.neighbours) != ("energy", 2):
            fit = rule.refine(points, start, self.max_iter, self.tol)
        elif self.fuzzifier == "auto":
            fit = settle(points, start)
        else:
            fit = refine(points, start, rule.fuzzifier, self.max_iter, self.tol)
        self.centroids_, self.cost_, self.n_iter_ = fit
        self.n_segments_, self.geometry_ = len(fit.centroids), points.geometry

    def _start(self, points: Points, rng: np.random.Generator) -> Array:
        if self.init is None:
            cheapest = cold_fit(points, self.n_segments, rng, self.n_init)
            return clearest(points, cheapest, rng, self.n_init - 1).centroids
        given, cells = np.asarray(self.init, float), points.geometry.n_cells
        if given.shape[1:] != (cells,) or not np.isfinite(given).all():
            raise InputError(f"init needs a finite weight for each of {cells} levels in each row")
        return grow(points, points.centroids(given[: self.n_segments]), self.n_segments, rng)

    def predict_proba(self, X: Any) -> Array:
        """[row, segment]. With other than two `neighbours`, the memberships of training."""
        if self.neighbours == 2:
            return super().predict_proba(X)
        levels = self._ranks(X)
        points = Points.from_profiles(self.geometry_, levels)
        return np.asarray(self._rule.memberships(points, self.centroids_) * known(levels)[:, None])


def _distinct_points(schema: Schema, levels: Array, weights: Array | None) -> Points:
    """Each distinct profile once, with all of its weight."""
    weights = row_weights(weights, len(levels))
    counted = known(levels) & (weights > 0)
    distinct, which = np.unique(levels[counted].view(f"V{len(schema)}"), return_inverse=True)
    profiles = distinct.view(np.uint8).reshape(-1, len(schema))
    counts = np.bincount(which.ravel(), weights[counted])
    points = as_users(Points.from_profiles(Geometry(schema), profiles, counts), len(which))
    return replace(points, geometry=Geometry(schema, points.histogram))
