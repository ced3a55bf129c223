"""NCSOM as an estimator."""

from typing import Any, Self

import numpy as np

from cordstream.algorithms import ncsom
from cordstream.algorithms.points import Points
from cordstream.algorithms.printed import rounded_map
from cordstream.compiled import Array
from cordstream.estimators.base import (
    CentroidEstimator,
    Count,
    Rule,
    Side,
    blocks,
    parameters,
    seed_of,
)
from cordstream.estimators.indices import MapErrors
from cordstream.estimators.summary import Entries, Summary


@parameters
class NCSOM(CentroidEstimator):
    """A self-organising map of `side` × `side` neurons (Chen and Marques 2005), on a summary.

    Labels number the neurons row by row. `rule="paper"` rounds the neurons at every step.

    >>> som = NCSOM(side=3, levels=5, random_state=0).fit([[0, 4], [0, 3], [4, 0], [3, 0]])
    >>> som.reference_vectors_[som.predict([[4, 0]])].tolist(), som.similarity_map_.shape
    ([[4, 0]], (3, 3))
    """

    side: Side = ncsom.SIDE
    n_steps: Count = ncsom.STEPS
    max_entries: Entries | None = None
    rule: Rule = "default"
    random_state: Any = None

    def _fit(self, levels: Array, weights: Array | None) -> None:
        self.summary_ = Summary.of(self.schema_, self.max_entries, levels, weights)
        self._train(self.summary_.points())

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The picture stays put until the users have doubled since it was drawn."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        levels, weights = self._next(X, sample_weight)
        self.summary_.absorb(levels, weights)
        points = self.summary_.points()
        if self.rule == "paper" or points.users >= 2 * self.trained_users_:
            self._train(points)
        else:
            self._show(points, ncsom.resume(points, self.centroids_))
        self.labels_ = self._label(levels)
        return self

    def _train(self, points: Points) -> None:
        rng = np.random.default_rng(seed_of(self.random_state))
        self.trained_users_ = points.users
        if self.rule == "paper":
            self._show(points, rounded_map(points, self.side, rng))
        else:
            self._show(points, ncsom.train(points, self.side, rng, self.n_steps))

    def _show(self, points: Points, neurons: Array) -> None:
        geometry, side = points.geometry, ncsom.side_of(neurons)
        self.centroids_, self.geometry_ = neurons, geometry
        self.counts_ = points.users_near(neurons)
        self.reference_vectors_ = geometry.reference_ranks(neurons)
        self.similarity_map_ = ncsom.similarity_map(geometry, neurons).reshape(side, side)
        self.proposal_ = ncsom.propose(points, neurons)

    def errors(self, X: Any) -> tuple[float, float]:
        """The quantisation error and the topographic error."""
        levels, errors = self._ranks(X), MapErrors(self.geometry_, self.centroids_)
        for rows in blocks(len(levels)):
            errors.add(levels[rows])
        return errors.means()
