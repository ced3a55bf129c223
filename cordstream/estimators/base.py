"""What the estimators share: reading profiles, checking parameters, and scoring by centroids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, dataclass_transform, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cordstream.algorithms.geometry import Distance, Geometry, row_weights
from cordstream.algorithms.nearest import Nearest, ProfileScorer
from cordstream.algorithms.points import Points
from cordstream.algorithms.repeats import gather
from cordstream.compiled import Array
from cordstream.compiled.cores import shared_map
from cordstream.estimators.scales import make_schema
from cordstream.estimators.tables import Table
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.limits import MAX_MAP_SIDE, MAX_SEGMENTS
from cordstream.schema.topics import UNKNOWN, Schema

Rule = Literal["default", "paper"]
Count = Annotated[int, Meta(ge=1)]
Segments = Annotated[int, Meta(ge=1, le=MAX_SEGMENTS)]
Side = Annotated[int, Meta(ge=2, le=MAX_MAP_SIDE)]

BLOCK_ROWS = 1 << 15  # rows worked on at a time, so that what lies between steps stays in cache


@dataclass_transform(eq_default=False)
def parameters[T](cls: type[T]) -> type[T]:
    """Make the annotated attributes a constructor's parameters. `fit` checks their types."""
    return dataclass(eq=False, repr=False)(cls)


@dataclass(eq=False, repr=False, kw_only=True)
class ProfileEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose `X` has a row per user and a column per topic.

    `X` is an array or a pandas or polars frame. Numbers are ranks from 0, with NaN or -1 for
    unknown. Categoricals bring their own levels and order. Weights count as that many users.

    - `levels`: a count or a list of names for all topics; a list or mapping with either for each
      topic; or a `Schema`. By default it is read from `X`.
    - `unordered`: the names or indices of topics whose levels have no order.
    - `topic_weights`: a list or mapping. The default is 1.
    - `positions`: "equal", "frequency" or a number for each level; or a mapping of those.
    """

    levels: Any = None
    unordered: Any = None
    topic_weights: Any = None
    positions: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "geometry_")

    def _begin(self, X: Any, sample_weight: Any) -> tuple[Array, Array | None]:
        """Forget any earlier fit, and take the schema from this table."""
        self._check_parameters()
        for fitted in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, fitted)
        given = self.levels.names if isinstance(self.levels, Schema) else None
        table = Table.read(X, given)
        if not len(table.codes):
            raise InputError("X has no rows to fit")
        schema = make_schema(table, self.levels, self.unordered, self.topic_weights, self.positions)
        self._adopt(schema, named=bool(given or table.names))
        return self._ranks_of(table), checked_weights(sample_weight, len(table.codes))

    def _adopt(self, schema: Schema, named: bool) -> None:
        self.schema_, self.n_features_in_ = schema, len(schema)
        if named:
            self.feature_names_in_ = np.array(schema.names, object)

    def _next(self, X: Any, sample_weight: Any) -> tuple[Array, Array | None]:
        """The rows of a `partial_fit`, which may be the first."""
        if not self.__sklearn_is_fitted__():
            return self._begin(X, sample_weight)
        self._check_parameters()
        ranks = self._ranks(X)
        return ranks, checked_weights(sample_weight, len(ranks))

    def _ranks(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._ranks_of(self._table(X))

    def _table(self, X: Any) -> Table:
        return Table.read(X, self.schema_.names if hasattr(self, "feature_names_in_") else None)

    def _ranks_of(self, table: Table) -> Array:
        if (width := table.codes.shape[1]) != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table.ranks(self.schema_)

    def _check_parameters(self) -> None:
        for name, kind in get_type_hints(type(self).__init__, include_extras=True).items():
            value = getattr(self, name, None)
            try:
                msgspec.convert(value.item() if isinstance(value, np.generic) else value, kind)
            except msgspec.ValidationError as error:
                where = f"{type(self).__name__}({name}={shorten(value)})"
                raise InputError(f"{where}: {error}") from None


class SoftClusterer(TransformerMixin, ClusterMixin, ProfileEstimator):  # type: ignore[misc]
    """An estimator that gives everyone two memberships."""

    _n_groups: int

    def memberships(self, X: Any) -> tuple[Array, Array]:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """The memberships as [row, group]. A profile that is all unknown has zeros."""
        which, weights = self.memberships(X)
        shares = np.zeros((len(which), self._n_groups))
        for j in (1, 0):  # a missing one writes 0 to the last column, and so must come first
            shares[np.arange(len(which)), which[:, j]] = weights[:, j]
        return shares


def pair_weights(first: Array, weights: Array) -> Array:
    """Fill [row, 2] from each first weight, where 0 means no membership at all."""
    weights[:, 0] = first
    np.subtract(first > 0, first, out=weights[:, 1], dtype=float)
    return weights


class CentroidEstimator(ClassNamePrefixFeaturesOutMixin, SoftClusterer):  # type: ignore[misc]
    """Scores profiles against `centroids_`, whose row numbers are the labels."""

    centroids_: Array
    geometry_: Geometry

    @property
    def _n_groups(self) -> int:  # type: ignore[override]
        return len(self.centroids_)

    _n_features_out = _n_groups

    @property
    def _distance(self) -> Distance:
        return "energy"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        levels, weights = self._begin(X, sample_weight)
        gathered = gather(levels) if weights is None else None
        if gathered:  # each different profile is then absorbed and labelled once
            levels, weights = gathered.levels, gathered.weights(None)
        self._fit(levels, weights)
        labels = self._label(levels)
        self.labels_ = labels[gathered.of_row] if gathered else labels
        return self

    def _fit(self, levels: Array, weights: Array | None) -> None:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """Each profile's nearest centroid; -1 for a profile that is all unknown."""
        return self._label(self._ranks(X))

    def memberships(self, X: Any) -> tuple[Array, Array]:
        """The two nearest centroids and their weights, each [row, 2]. A missing one is -1."""
        levels = self._ranks(X)
        which, weights = np.empty((len(levels), 2), np.int32), np.empty((len(levels), 2))
        for rows, nearest in self._nearest(levels):
            which[rows] = nearest.which
            pair_weights(nearest.first_weight(), weights[rows])
        return which, weights

    def transform(self, X: Any) -> Array:
        """[row, centroid]: distances, over each profile's known topics."""
        levels = self._ranks(X)
        distances = np.empty((len(levels), len(self.centroids_)))
        for rows in blocks(len(levels)):
            points = Points.from_profiles(self.geometry_, levels[rows])
            np.maximum(points.distances(self.centroids_, self._distance), 0, out=distances[rows])
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean distance to the nearest centroid, negated so that higher is better."""
        levels = self._ranks(X)
        weights = row_weights(checked_weights(sample_weight, len(levels)), len(levels))
        total = users = 0.0
        for rows, nearest in self._nearest(levels):
            placed = nearest.which[:, 0] >= 0
            total += weights[rows][placed] @ nearest.distance[placed, 0]
            users += weights[rows][placed].sum()
        return -float(total / users) if users else float("nan")

    def _label(self, levels: Array) -> Array:
        labels = np.empty(len(levels), np.int32)
        for rows, nearest in self._nearest(levels):
            labels[rows] = nearest.which[:, 0]
        return labels

    def _nearest(self, levels: Array) -> Iterator[tuple[slice, Nearest]]:
        scorer = ProfileScorer(self.geometry_, self.centroids_, self._distance)
        pays = len(levels) > 2 * BLOCK_ROWS
        return shared_map(lambda rows: (rows, scorer(levels[rows])), blocks(len(levels)), pays)


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))


def known(levels: Array) -> Array:
    """Which profiles know at least one topic."""
    return np.asarray((levels != UNKNOWN).any(axis=1))


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = row_weights(np.asarray(sample_weight, float), rows)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative")
    if rows and not weights.any():
        raise InputError("sample_weight must not be all zero")
    return weights


def seed_of(random_state: Any) -> int:
    """A seed from None, a number, or either of NumPy's kinds of generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    drawn = int(check_random_state(random_state).randint(2**31))
    return int(random_state) if isinstance(random_state, int | np.integer) else drawn
