"""Counts of views, cut into levels.

With enough views, every topic would reach the top level, and profiles would differ only in volume.
A heavy reader's counts are therefore scaled down first, so that their levels show their taste.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.profiles.settings import EventSettings
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.limits import MAX_SCALED_FROM
from cordstream.schema.topics import Schema

DEFAULT_LEVELS = ("no", "little", "medium", "high", "absolute")
_DEFAULT_MAX_VIEWS = 32  # so that the top one of five levels means a quarter of a reader's views

# Counts round to the nearest view. The excess keeps a view that is exactly one half-life old on
# the same side, in whatever order the sum was rounded.
_HALF = 0.5001


class LevelRule(NamedTuple):
    """How counts [user, topic] become levels.

    >>> rule = LevelRule([[1, 2, 4, 8]] * 2, max_views=32)
    >>> ranks, scaled_from = rule.cut(np.array([[0.6, 8], [20, 300]]))
    >>> ranks.tolist(), scaled_from.tolist()
    ([[1, 4], [2, 4]], [0, 320])
    """

    edges: list[list[int]]  # per topic, the count at which each level above the lowest starts
    max_views: int  # 0 if counts are never scaled

    @classmethod
    def of(cls, settings: EventSettings, schema: Schema) -> Self:
        edges = _fixed_edges(settings, schema)
        if settings.max_views is not None:
            return cls(edges, settings.max_views)
        if settings.edges is not None or settings.quantiles is not None:
            return cls(edges, 0)  # they were chosen for plain counts
        return cls(edges, max(_DEFAULT_MAX_VIEWS, 4 * max(own[-1] for own in edges)))

    def at_quantiles(self, counts: Array, quantiles: Sequence[float]) -> LevelRule:
        """With edges that split each topic's readers at these shares."""
        if self.max_views:
            totals = counts.sum(axis=1, keepdims=True)
            counts = counts * (self.max_views / np.maximum(totals, self.max_views))
        return self._replace(edges=quantile_edges(counts, quantiles))

    def cut(self, counts: Array) -> tuple[Array, Array]:
        """The ranks; and each user's total if their counts were scaled down from it, else 0."""
        if counts.shape[1] != len(self.edges):
            raise ValueError(f"{counts.shape[1]} topics, but edges for {len(self.edges)}")
        starts = np.full((max(map(len, self.edges)), len(self.edges)), np.inf, np.float32)
        for topic, own in enumerate(self.edges):
            starts[: len(own), topic] = [edge - _HALF for edge in own]
        ranks, scaled_from = np.zeros(counts.shape, np.uint8), np.zeros(len(counts), np.uint16)
        counts = np.require(counts, np.float32, ["C", "W"])
        _cut(counts, starts, float(self.max_views or np.inf), ranks, scaled_from)
        return ranks, scaled_from


def _fixed_edges(settings: EventSettings, schema: Schema) -> list[list[int]]:
    given = settings.edges
    if not isinstance(given, dict):
        given = {} if given is None else dict.fromkeys(schema.names, given)
    for name in sorted(given.keys() - set(schema.names)):
        raise InputError(f"events.edges: no topic {shorten(name)}{suggest(name, schema.names)}")
    edges = []
    for name, size in zip(schema.names, schema.sizes, strict=True):
        edges.append(list(given.get(name, (2**step for step in range(size - 1)))))
        _check_length("edges", len(edges[-1]), size - 1, name, size)
        if settings.quantiles is not None:
            _check_length("quantiles", len(settings.quantiles), size - 2, name, size)
    return edges


def _check_length(key: str, given: int, needed: int, topic: str, levels: int) -> None:
    if given != needed:
        raise InputError(
            f"events.{key} needs {needed} values for the {levels} levels of {shorten(topic)}, "
            f"not {given}"
        )


def quantile_edges(counts: Array, quantiles: Sequence[float]) -> list[list[int]]:
    """Per topic: 1, then the count just past each quantile of the users who read it at all.

    >>> quantile_edges(np.array([[0], [1], [1], [2], [9]]), [0.5, 0.75])
    [[1, 2, 3]]
    """
    edges = []
    for column in counts.T:
        views = np.floor(column.astype(np.float64) + _HALF)
        views = views[views > 0] if views.any() else np.ones(1)
        rising = [1]
        for value in np.quantile(views, quantiles, method="inverted_cdf"):
            rising.append(max(int(value), rising[-1]) + 1)
        edges.append(rising)
    return edges


@kernel
def _cut(counts: Array, starts: Array, most: float, ranks: Array, scaled_from: Array) -> None:
    for user in range(len(counts)):
        total, scale = 0.0, 1.0
        for count in counts[user]:
            total += count
        if total > most:
            scale, scaled_from[user] = most / total, min(total + 0.5, MAX_SCALED_FROM)
        for topic in range(counts.shape[1]):
            rank = 0
            while rank < len(starts) and counts[user, topic] * scale >= starts[rank, topic]:
                rank += 1
            ranks[user, topic] = rank
