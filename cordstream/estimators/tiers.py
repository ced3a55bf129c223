"""Engagement tiers as an estimator."""

from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from sklearn.base import OneToOneFeatureMixin

from cordstream.algorithms.geometry import Geometry, frequency_centres
from cordstream.algorithms.tiers import Tiers, TopicTiers, fit_tiers, fit_topic_tiers
from cordstream.compiled import Array
from cordstream.estimators.base import Rule, SoftClusterer, pair_weights, parameters
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_LEVELS


@parameters
class OrdinalTiers(OneToOneFeatureMixin, SoftClusterer):  # type: ignore[misc]
    """Overall engagement, as one or two adjacent tiers from 0, the lowest (Hu et al. 2017).

    The default cuts users' totals into up to `n_tiers` of about equal size. `rule="paper"` has a
    tier for each level of a scale that the topics share.

    >>> tiers = OrdinalTiers(levels=3).fit([[0, 0], [1, 0], [1, 1], [2, 1], [2, 2], [2, 2]])
    >>> tiers.predict([[0, 0], [1, 1], [2, 2]]).tolist()
    [0, 1, 2]
    """

    n_tiers: Annotated[int, Meta(ge=1, le=MAX_LEVELS)] | None = None
    rule: Rule = "default"

    @property
    def _n_groups(self) -> int:  # type: ignore[override]
        return self.n_tiers_

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        levels, weights = self._begin(X, sample_weight)
        everyone = Geometry(self.schema_).histograms(levels, np.zeros(len(levels), int), 1, weights)
        geometry = Geometry(self.schema_, everyone[0])
        self.tiers_: Tiers | TopicTiers
        if self.rule == "default":
            self.tiers_ = fit_tiers(geometry, levels, weights, self.n_tiers)
        elif self.n_tiers is None:
            self.tiers_ = fit_topic_tiers(geometry, levels, weights)
        else:
            raise InputError("the printed rule has a tier for each level; leave out n_tiers")
        self.n_tiers_: int = self.tiers_.centres.shape[-1]
        if not self.n_tiers_ or not everyone.any():
            raise InputError("X has no known level of an ordered topic to fit")
        self.frequencies_ = geometry.split(geometry.audience)
        self.centres_ = [frequency_centres(shares) for shares in self.frequencies_]
        self.geometry_ = geometry
        self.labels_ = self.tiers_(geometry, levels).which[:, 0].copy()
        return self

    def predict(self, X: Any) -> Array:
        """Each profile's stronger tier; -1 for one that knows no ordered topic."""
        return self.memberships(X)[0][:, 0].copy()

    def memberships(self, X: Any) -> tuple[Array, Array]:
        """The two tiers and their weights, each [row, 2]. A missing one is -1."""
        levels = self._ranks(X)
        which, first = self.tiers_(self.geometry_, levels)
        return which, pair_weights(first, np.empty(which.shape))

    def transform(self, X: Any) -> Array:
        """[row, topic]: each level as its centre on the unit interval; NaN where unknown."""
        levels = self._ranks(X)
        centres = np.full((len(self.centres_), 256), np.nan)
        for t, own in enumerate(self.centres_):
            centres[t, : len(own)] = own
        return np.asarray(centres[np.arange(len(centres)), self.geometry_.checked(levels)])
