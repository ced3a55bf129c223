"""What an estimator keeps of the rows that it has seen: a CF-tree, and a sample."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from cordstream.algorithms.cf_tree import MAX_ENTRIES, MIN_ENTRIES, Tree
from cordstream.algorithms.geometry import Geometry, row_weights
from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.estimators.base import Rule
from cordstream.model.settings import SummarySettings
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema

Entries = Annotated[int, Meta(ge=MIN_ENTRIES, le=MAX_ENTRIES)]


class Summary:
    """A tree that only grows, and that pickles. With no cap given it has the daemon's."""

    def __init__(
        self,
        schema: Schema,
        max_entries: int | None,
        max_bytes: int | None = None,
        expected_users: float = 0,
        rule: Rule = "default",
    ) -> None:
        self.tree = Tree(
            Geometry(schema),
            int(max_entries) if max_entries else None,  # a grid search passes NumPy's integers
            max_bytes or (None if max_entries else SummarySettings().memory),
            expected_users=expected_users,
            growth="paper" if rule == "paper" else "bisect",
            protect=rule != "paper",
        )
        self.rows = 0
        self._rule = rule

    @classmethod
    def of(
        cls, schema: Schema, max_entries: int | None, levels: Array, weights: Array | None
    ) -> Self:
        """The summary of a whole table."""
        summary = cls(schema, max_entries, expected_users=users_in(levels, weights))
        summary.absorb(levels, weights)
        return summary

    def absorb(self, levels: Array, weights: Array | None) -> None:
        if weights is not None and not weights.all():
            levels, weights = levels[weights > 0], weights[weights > 0]
        self.tree.absorb(levels, weights)
        self.tree.release_handles()
        self.rows += len(levels)

    def points(self) -> Points:
        return as_users(self.tree.points(), self.rows)

    def __getstate__(self) -> tuple[Any, ...]:
        tree = self.tree
        made_from = tree.geometry.schema, tree.capacity, None, tree.expected_users, self._rule
        return made_from, tree.dump(), tree.radii, self.rows

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        made_from, arrays, radii, rows = state
        Summary.__init__(self, *made_from)
        self.tree.load(arrays)
        self.tree.radii, self.rows = list(radii), rows


def users_in(levels: Array, weights: Array | None) -> float:
    return float(len(levels) if weights is None else weights.sum())


def as_users(points: Points, rows: int) -> Points:
    """Points to cluster. Weights that average under 1 are proportions, and are scaled up."""
    if not len(points):
        raise InputError("X has no known level to fit")
    if points.counts.min() >= 1 or points.users >= rows:
        return points
    return replace(points, counts=points.counts * (rows / points.users))


@dataclass
class Reservoir:
    """A bounded sample of weighted rows, by priority sampling. It is exact until it overflows."""

    size: int
    rng: np.random.Generator
    rows: Array
    _weights: Array
    _priorities: Array
    _bar: float = 0  # the highest priority that was turned away

    @classmethod
    def empty(cls, size: int, width: int, rng: np.random.Generator) -> Self:
        return cls(size, rng, np.empty((0, width), np.uint8), np.empty(0), np.empty(0))

    @property
    def weights(self) -> Array:
        """What each row stands for: their sum is an unbiased estimate of the total."""
        return np.maximum(self._weights, self._bar)

    def add(self, rows: Array, weights: Array | None = None) -> None:
        step = 4 * self.size  # the bar soon turns most rows away before they are copied
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            given = row_weights(None if weights is None else weights[start:][:step], len(part))
            priorities = given / (1 - self.rng.random(len(part)))
            over = np.flatnonzero(priorities > self._bar)
            self._keep(
                np.concatenate([self.rows, part.take(over, axis=0)]),
                np.r_[self._weights, given[over]],
                np.r_[self._priorities, priorities[over]],
            )

    def _keep(self, rows: Array, weights: Array, priorities: Array) -> None:
        if (surplus := len(rows) - self.size) > 0:
            self._bar = float(np.partition(priorities, surplus - 1)[surplus - 1])
        kept = np.flatnonzero(priorities > self._bar)
        self.rows = rows.take(kept, axis=0)
        self._weights, self._priorities = weights[kept], priorities[kept]
