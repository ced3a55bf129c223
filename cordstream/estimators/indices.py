"""Indices of quality that add up chunk by chunk, so that memory does not grow with the users."""

from typing import Any

import msgspec
import numpy as np
from sklearn.metrics import silhouette_score

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.ncsom import grid_offsets, side_of
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.compiled import Array
from cordstream.estimators.summary import Reservoir
from cordstream.schema.errors import InputError

PAIRED_USERS = 2000  # the sample on which every pair is compared
MAX_CLASSES = 10_000


class Indices(msgspec.Struct, frozen=True, kw_only=True):
    """None is an index that is undefined here, or that needs labels."""

    users: int
    cost: float | None = None
    davies_bouldin: float | None = None
    dunn: float | None = None
    silhouette: float | None = None
    purity: float | None = None
    precision: float | None = None
    recall: float | None = None
    f_measure: float | None = None
    ari: float | None = None
    quantisation_error: float | None = None
    topographic_error: float | None = None


class MapErrors:
    """A map's quantisation and topographic errors.

    The first is the mean distance to the winner's reference vector. The second is the share of
    users whose two nearest neurons do not touch, by a side or a corner.
    """

    def __init__(self, geometry: Geometry, neurons: Array) -> None:
        self._geometry, self._scorer = geometry, ProfileScorer(geometry, neurons)
        self._costs = _costs_of(geometry, geometry.reference_ranks(neurons))
        self._apart = grid_offsets(side_of(neurons)).max(axis=2) > 1
        self._distance, self._torn, self._users = 0.0, 0, 0

    def add(self, levels: Array) -> None:
        first, second = self._scorer(levels).which.T
        histograms = self._geometry.histograms(levels, first, len(self._costs))
        self._distance += float((histograms * self._costs).sum())
        self._torn += int(np.count_nonzero(self._apart[first, second]))
        self._users += int(np.count_nonzero(first >= 0))

    def means(self) -> tuple[float, float]:
        users = self._users or float("nan")
        return self._distance / users, self._torn / users


class Tally:
    """The indices of any assignment of profiles to up to 256 segments."""

    def __init__(self, geometry: Geometry, k: int, neurons: Array | None = None) -> None:
        self._geometry = geometry
        self._histograms, self._users = np.zeros((k, geometry.n_cells)), np.zeros(k)
        self._crossed = np.zeros((k, 0))  # [segment, class]
        self._map = None if neurons is None else MapErrors(geometry, neurons)
        width = len(geometry.sizes) + 1  # the levels, then the segment
        self._sample = Reservoir.empty(PAIRED_USERS, width, np.random.default_rng(0))

    def add(self, levels: Array, segments: Array, classes: Array | None = None) -> None:
        """Segment -1 leaves a user out, and class -1 is a user with no label."""
        k, placed = len(self._users), segments >= 0
        levels, segments = levels[placed], segments[placed]
        self._histograms += self._geometry.histograms(levels, segments, k)
        self._users += np.bincount(segments, minlength=k)
        self._sample.add(np.column_stack([levels, segments.astype(np.uint8)]))
        if self._map:
            self._map.add(levels)
        if classes is not None:
            classes = classes[placed]
            more = max(0, classes.max(initial=-1) + 1 - self._crossed.shape[1])
            self._crossed = np.pad(self._crossed, [(0, 0), (0, more)])
            np.add.at(self._crossed, (segments[classes >= 0], classes[classes >= 0]), 1)

    def indices(self) -> Indices:
        users, histograms = self._users[self._users > 0], self._histograms[self._users > 0]
        if not len(users):
            return Indices(users=0)
        spreads = self._geometry.spread(histograms)
        found = {"cost": spreads.sum() / users.sum()}
        found["davies_bouldin"] = self._davies_bouldin(histograms, spreads / users)
        found |= _by_pairs(self._geometry, self._sample.rows[:, :-1], self._sample.rows[:, -1])
        found |= _by_labels(self._crossed) if self._crossed.any() else {}
        if self._map:
            found["quantisation_error"], found["topographic_error"] = self._map.means()
        defined = {name: float(value) for name, value in found.items() if np.isfinite(value)}
        return Indices(users=int(users.sum()), **defined)

    def _davies_bouldin(self, histograms: Array, costs: Array) -> float:
        """The energy distance is a squared one, so scatter and separation are its roots."""
        centroids = self._geometry.normalise(histograms, self._geometry.audience)
        scatter = np.sqrt(np.maximum(costs, 0))
        with np.errstate(divide="ignore", invalid="ignore"):
            alike = np.add.outer(scatter, scatter) / np.sqrt(
                self._geometry.between(centroids, centroids)
            )
        np.fill_diagonal(alike, -np.inf)
        return float(alike.max(axis=1).mean())


class Classes:
    """Numbers labels of any kind in the order of their coming. A missing label is -1."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}

    def __call__(self, labels: Any) -> Array:
        import pyarrow as pa

        try:
            coded = pa.array(np.asarray(labels), from_pandas=True).dictionary_encode()
        except pa.ArrowException as error:
            raise InputError(f"the labels must be one column of one kind: {error}") from None
        numbers = [
            -1 if label == "" else self._numbers.setdefault(label, len(self._numbers))
            for label in coded.dictionary.to_pylist()
        ]
        if len(self._numbers) > MAX_CLASSES:
            raise InputError(f"over {MAX_CLASSES:,} distinct labels; is this a column of ids?")
        return np.asarray(np.array([*numbers, -1])[coded.indices.fill_null(-1).to_numpy()])


def _costs_of(geometry: Geometry, levels: Array) -> Array:
    """[profile, cell]: δ from the profile's level to that one; 0 in a topic it does not know."""
    return geometry.costs(geometry.one_hot(levels), "expected")


def _by_pairs(geometry: Geometry, levels: Array, segments: Array) -> dict[str, float]:
    if not 2 <= len(np.unique(segments)) < len(segments):
        return {}
    distances = geometry.one_hot(levels) @ _costs_of(geometry, levels).T.astype(np.float32)
    together = segments[:, None] == segments
    widest = distances.max(where=together, initial=0)
    return {
        "dunn": distances.min(where=~together, initial=np.inf) / widest if widest else np.inf,
        "silhouette": silhouette_score(distances, segments, metric="precomputed"),
    }


def _by_labels(crossed: Array) -> dict[str, float]:
    """Precision and recall are each segment's for its commonest class, averaged over segments."""
    crossed = crossed[crossed.any(axis=1)]
    sizes, classes, hits = crossed.sum(axis=1), crossed.sum(axis=0), crossed.max(axis=1)
    precision, recall = (hits / sizes).mean(), (hits / classes[crossed.argmax(axis=1)]).mean()
    both, same_segment, same_class, pairs = (
        (counts * (counts - 1)).sum() for counts in (crossed, sizes, classes, sizes.sum())
    )
    chance, most = same_segment * same_class / max(pairs, 1), (same_segment + same_class) / 2
    return {
        "purity": hits.sum() / sizes.sum(),
        "precision": precision,
        "recall": recall,
        "f_measure": 2 * precision * recall / (precision + recall),
        "ari": (both - chance) / (most - chance) if most > chance else 1.0,
    }
