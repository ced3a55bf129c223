"""The CF-tree as an estimator."""

from typing import Annotated, Any, Self

from msgspec import Meta

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.compiled import Array
from cordstream.estimators.base import Count, ProfileEstimator, Rule, parameters
from cordstream.estimators.summary import Entries, Summary, users_in


@parameters
class CFTree(ProfileEstimator):
    """Any number of profiles as a bounded number of entries (Hoebel and Kreuzer 2010, §4.3).

    With neither `max_entries` nor `max_bytes` it has the daemon's 16 MiB. `expected_users` sets
    how fast the radius grows in `partial_fit`. `rule="paper"` always takes the printed step of
    the radius, and protects no common profile.

    >>> tree = CFTree(levels=5, max_entries=4096).partial_fit([[0, 4], [0, 4], [3, 1]])
    >>> tree.n_entries_, tree.counts_.tolist(), tree.reference_vectors_.tolist()
    (2, [2.0, 1.0], [[0, 4], [3, 1]])
    """

    max_entries: Entries | None = None
    max_bytes: Count | None = None
    expected_users: Annotated[float, Meta(ge=0)] = 0
    rule: Rule = "default"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        levels, weights = self._begin(X, sample_weight)
        return self._absorb(levels, weights, self.expected_users or users_in(levels, weights))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self._absorb(*self._next(X, sample_weight), self.expected_users)

    def _absorb(self, levels: Array, weights: Array | None, expected_users: float) -> Self:
        if not self.__sklearn_is_fitted__():
            caps = self.max_entries, self.max_bytes
            self.summary_ = Summary(self.schema_, *caps, expected_users, self.rule)
        self.summary_.absorb(levels, weights)
        tree = self.summary_.tree
        self.geometry_ = tree.geometry
        self.counts_ = tree.entries.counts[tree.live]
        self.n_entries_, self.nbytes_ = len(self.counts_), tree.nbytes
        self.radius_, self.radii_ = tree.radius, list(tree.radii)
        return self

    @property
    def histograms_(self) -> Array:
        """[entry, cell]: how many of each entry's users have each level of each topic."""
        tree = self.summary_.tree
        return tree.entries.histograms[tree.live]

    @property
    def reference_vectors_(self) -> Array:
        """[entry, topic]: the ranks that stand for each entry. They can be another `X`."""
        geometry, centroids = self._centroids()
        return geometry.reference_ranks(centroids)

    def predict(self, X: Any) -> Array:
        """Each profile's nearest entry; -1 for a profile that is all unknown."""
        levels = self._ranks(X)
        return ProfileScorer(*self._centroids())(levels).which[:, 0].copy()

    def _centroids(self) -> tuple[Geometry, Array]:
        histograms = self.histograms_
        geometry = Geometry(self.schema_, histograms.sum(axis=0))
        return geometry, geometry.normalise(histograms, geometry.audience)
