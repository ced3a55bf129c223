"""Lookalikes as a classifier."""

from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from sklearn.base import ClassifierMixin

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.lookalike import SCALE, ScoreTables
from cordstream.audiences.lookalikes import fit_lookalike
from cordstream.compiled import Array
from cordstream.estimators.base import ProfileEstimator, parameters
from cordstream.model.snapshot import Sample
from cordstream.schema.errors import InputError


@parameters
class Lookalike(ClassifierMixin, ProfileEstimator):  # type: ignore[misc]
    """Finds the users who are most like some seeds, as the daemon does.

    `X` holds everyone, or a sample, and the greater of the two classes in `y` marks the seeds.
    `predict` gives that class to the share `reach` of such users, as nearly as ties allow.
    `report_` says how well it does on seeds that were held out.

    >>> X = np.random.default_rng(0).integers(0, 3, (1000, 4))
    >>> model = Lookalike(reach=0.1).fit(X, X[:, 2] == 2)
    >>> model.report_.seeds_found, model.report_.topics[0].best_level, model.report_.auc
    (318, 2, 0.812)
    """

    reach: Annotated[float, Meta(gt=0, le=1)] = 0.05

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        levels, _ = self._begin(X, None)
        self.classes_, is_seed = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) != 2 or is_seed.shape != (len(levels),):
            raise InputError("y needs one of two classes for each row of X")
        geometry, seeds = Geometry(self.schema_), Sample(levels[is_seed == 1])
        everyone, given = Sample(geometry.checked(levels)), len(seeds.levels)
        self.table_, self.report_ = fit_lookalike(self.schema_, seeds, everyone, self.reach, given)
        self.geometry_ = geometry
        # Against everyone, the scores are the logarithm of a lift, less some constant.
        lifts = np.exp(self._totals(levels) / SCALE)
        self._scale = is_seed.mean() / lifts.mean()
        return self

    def _totals(self, levels: Array) -> Array:
        tables = ScoreTables.of([self.table_], self.schema_)
        return np.asarray(tables.totals(self.geometry_.checked(levels))[:, 0])

    def decision_function(self, X: Any) -> Array:
        """Each profile's score. Those over 0 are within the reach."""
        totals, table = self._totals(self._ranks(X)), self.table_
        return np.asarray((totals - table.threshold + table.tied_share - 0.5) / SCALE)

    def predict(self, X: Any) -> Array:
        within = self.decision_function(X) > 0
        return np.asarray(self.classes_[within.astype(int)])

    def predict_proba(self, X: Any) -> Array:
        """[row, class]: roughly, the chance that a user with this profile is a seed."""
        chance = -np.expm1(-self._scale * np.exp(self._totals(self._ranks(X)) / SCALE))
        return np.column_stack([1 - chance, chance])
