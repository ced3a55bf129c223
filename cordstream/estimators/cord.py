"""The daemon's whole method as an estimator."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cordstream.algorithms.geometry import Weighting
from cordstream.algorithms.knockout import printed_core
from cordstream.algorithms.ncsom import SIDE, side_of
from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.estimators.base import (
    CentroidEstimator,
    Count,
    Rule,
    Segments,
    Side,
    parameters,
    seed_of,
)
from cordstream.estimators.evaluation import Evaluation, evaluate
from cordstream.estimators.indices import Classes
from cordstream.estimators.summary import Entries, Reservoir, Summary, users_in
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Model
from cordstream.model.refinement import Refinement
from cordstream.model.settings import ModelSettings
from cordstream.model.snapshot import SAMPLE_USERS, Sample, Snapshot
from cordstream.schema.errors import InputError, shorten


@parameters
class Cord(CentroidEstimator):
    """Summarise, map and refine, as the daemon does (Hoebel and Kreuzer 2010).

    Labels count from 0 and are the columns of `predict_proba`. The ids that a daemon publishes,
    which `partial_fit` keeps stable, are `segment_ids_[labels]`.

    >>> X = [[4, 0], [4, 1], [3, 0], [0, 4], [1, 4]]
    >>> model = Cord(n_segments=2, levels=5, random_state=0).fit(X)
    >>> model.predict([[4, 0], [0, 3]]).tolist(), model.segment_ids_.tolist()
    ([0, 1], [1, 2])
    """

    n_segments: Segments | Literal["auto"] = "auto"
    max_entries: Entries | None = None
    min_segment_users: Count = 1
    map: Literal["ncsom", "rtc"] = "ncsom"
    map_side: Side = SIDE
    random_state: Any = None
    weighting: Weighting = "equal"

    def _fit(self, levels: Array, weights: Array | None) -> None:
        self._open(users_in(levels, weights))
        self._absorb(levels, weights)
        self._refine(None, Checkpoint())

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add new users and refine. As in the daemon, the model stays unless a change pays."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        levels, weights = self._next(X, sample_weight)
        self._absorb(levels, weights)
        self._refine(self.model_, self.checkpoint_)
        self.labels_ = self._label(levels)
        return self

    def fit_chunks(self, chunks: Iterable[Any]) -> Self:
        """`fit` on a table that comes in pieces, refining once at the end. It sets no `labels_`."""
        chunks = iter(chunks)
        if (first := next(chunks, None)) is None:
            raise InputError("there are no chunks to fit")
        levels, _ = self._begin(first, None)
        self._open(expected_users=0)
        self._absorb(levels, None)
        for chunk in chunks:
            self._absorb(self._ranks_of(self._table(chunk)), None)
        self._refine(None, Checkpoint())
        return self

    def is_core(self, X: Any, rule: Rule = "default") -> Array:
        """Who survives knockout. The printed rule compares the rows of `X` with one another."""
        levels = self._ranks(X)
        if rule == "paper":
            return printed_core(levels, self._label(levels))
        if rule != "default":
            raise InputError(f"rule must be 'default' or 'paper', not {shorten(rule)}")
        return np.asarray(self.model_.score(levels).rows["core"], bool)

    def evaluate(self, X: Any, y: Any = None) -> Evaluation:
        """The indices of `cordstream evaluate`, against the labels `y` if there are any."""
        levels, classes = self._ranks(X), None if y is None else Classes()(y)
        if classes is not None and len(classes) != len(levels):
            raise InputError(f"{len(levels)} profiles need as many labels, not {len(classes)}")
        return evaluate(self.model_, self.checkpoint_.neurons, [(levels, classes)])

    @classmethod
    def from_state(cls, state: str | PathLike[str], **parameters: Any) -> Self:
        """A copy of a daemon's model and summary. The daemon may be running."""
        from cordstream.store import Reader

        with Reader(Path(state)) as reader:
            model, checkpoint, tree = reader.model, reader.checkpoint, reader.tree()
            if model is None:
                raise InputError(f"{state} has no model yet")
            cord = cls(levels=model.schema, max_entries=tree.capacity, weighting=model.weighting)
            cord.set_params(map=checkpoint.map, map_side=side_of(checkpoint.neurons) or SIDE)
            cord.set_params(**parameters)
            cord._check_parameters()
            cord._adopt(model.schema, named=True)
            cord._open(expected_users=0)
            cord.summary_.tree = tree
            for users in reader.scan():
                cord.sample_.add(users.levels)
        cord._show(model, checkpoint, Snapshot(tree.points(), cord._sample()))
        return cord

    def seed_state(self, state: str | PathLike[str]) -> None:
        """Make a state folder with this model and no users, for a daemon to start from."""
        from cordstream.store import seed_state

        check_is_fitted(self)
        seed_state(Path(state), self.model_, self.checkpoint_)

    def _open(self, expected_users: float) -> None:
        self.seed_ = seed_of(self.random_state)
        self.summary_ = Summary(self.schema_, self.max_entries, expected_users=expected_users)
        rng = np.random.default_rng(self.seed_)
        self.sample_ = Reservoir.empty(SAMPLE_USERS, len(self.schema_), rng)

    def _absorb(self, levels: Array, weights: Array | None) -> None:
        self.summary_.absorb(levels, weights)
        self.sample_.add(levels, weights)

    def _refine(self, last: Model | None, checkpoint: Checkpoint) -> None:
        settings = ModelSettings(
            segments=self.n_segments,
            min_segment_users=self.min_segment_users,
            weighting=self.weighting,
            map=self.map,
            map_side=self.map_side,
            seed=self.seed_,
        )
        snapshot = Snapshot(self.summary_.points(), self._sample())
        outcome = Refinement(snapshot, settings, checkpoint, last, wall_ms()).run()
        model = outcome.model or last
        assert model
        self._show(model, outcome.checkpoint, snapshot)

    def _sample(self) -> Sample:
        return Sample(self.sample_.rows, weights=self.sample_.weights)

    def _show(self, model: Model, checkpoint: Checkpoint, snapshot: Snapshot) -> None:
        self.model_, self.checkpoint_ = model, checkpoint
        self.centroids_, self.n_segments_ = model.centroids, len(model.ids)
        self.segment_ids_, self.segment_names_ = np.array(model.ids), list(model.names)
        self.counts_ = snapshot.sharpest().under(model.geometry).users_near(model.centroids)
        self.cost_, self.geometry_ = checkpoint.cost, model.geometry
