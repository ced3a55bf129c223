"""Relational analysis and RTC as an estimator."""

from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from sklearn.base import ClusterMixin

from cordstream.algorithms import rtc
from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.estimators.base import (
    ProfileEstimator,
    Rule,
    Segments,
    Side,
    blocks,
    known,
    parameters,
    seed_of,
)
from cordstream.estimators.summary import Entries, Summary


@parameters
class RTC(ClusterMixin, ProfileEstimator):  # type: ignore[misc]
    """Relational topological clustering (Labiod, Grozavu and Bennani 2010), on a summary.

    Profiles are alike by the topics on which they agree, so the order of levels plays no part.
    Labels number the cells of a `side` × `side` map row by row. With `side=None` it is plain
    relational analysis, which finds up to `max_segments` clusters by itself. `temperature` is
    the first and hottest, by default half the side. `rule="paper"` moves all rows at once.

    >>> X = [[0, 0, 0], [0, 0, 1], [2, 2, 2], [2, 1, 2]]
    >>> analysis = RTC(side=None, random_state=0).fit(X)
    >>> analysis.n_segments_, round(analysis.alpha_, 2)
    (2, 0.42)
    """

    side: Side | None = 6
    alpha: Annotated[float, Meta(ge=0, le=1)] | None = None
    temperature: Annotated[float, Meta(ge=rtc.FINAL_TEMPERATURE, le=1000)] | None = None
    max_segments: Segments = 64
    max_entries: Entries | None = None
    rule: Rule = "default"
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        levels, weights = self._begin(X, sample_weight)
        points = Summary.of(self.schema_, self.max_entries, levels, weights).points()
        cells = self.side**2 if self.side else None
        self.alpha_ = rtc.derive_alpha(points, cells) if self.alpha is None else self.alpha
        labels, closeness = self._cluster(points)
        self.counts_ = points.masses(labels, len(closeness))
        self.n_segments_ = int(np.count_nonzero(self.counts_))
        # An empty cell contributes 0, and would draw every row that is unlike all the others.
        self.sums_ = rtc.Relation(points, self.alpha_).sums(labels, closeness)[:, self.counts_ > 0]
        self.geometry_ = points.geometry
        self.reference_vectors_ = self.geometry_.reference_ranks(self.centroids_)
        self.labels_ = self._label(levels)
        return self

    def _cluster(self, points: Points) -> tuple[Array, Array]:
        """Each point's cluster, and the closeness of the clusters."""
        rng, side = np.random.default_rng(seed_of(self.random_state)), self.side
        if side is None:
            order = rng.permutation(len(points))
            labels = rtc.analyse(points, self.alpha_, self.max_segments, order)
            self.centroids_ = points.centroids(points.histograms(labels, labels.max() + 1))
            return labels, np.eye(len(self.centroids_))
        batch = self.rule == "paper"
        labels = rtc.arrange(points, side, self.alpha_, rng, self.temperature, batch)
        self.centroids_ = rtc.neurons_of(points, labels, side)
        return labels, rtc.closeness_of(side, rtc.FINAL_TEMPERATURE)

    def predict(self, X: Any) -> Array:
        """The cluster to which each profile contributes most; -1 for one that is all unknown."""
        return self._label(self._ranks(X))

    def _label(self, levels: Array) -> Array:
        labels, peopled = np.empty(len(levels), np.int32), np.flatnonzero(self.counts_)
        for rows in blocks(len(levels)):
            relation = rtc.Relation(Points.from_profiles(self.geometry_, levels[rows]), self.alpha_)
            labels[rows] = np.where(known(levels[rows]), peopled[relation.best(self.sums_)], -1)
        return labels
