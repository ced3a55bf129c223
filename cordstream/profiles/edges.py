"""Counts of views, cut into levels."""

from collections.abc import Sequence

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.profiles.settings import EventSettings
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.topics import Schema

DEFAULT_LEVELS = ("no", "little", "medium", "high", "absolute")

# Counts round to the nearest view. The excess keeps a view that is exactly one half-life old on
# the same side, in whatever order the sum was rounded.
_HALF = 0.5001


def fixed_edges(settings: EventSettings, schema: Schema) -> list[list[int]]:
    """Per topic, the count at which each level above the lowest starts."""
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


def cut(counts: Array, edges: Sequence[Sequence[int]]) -> Array:
    """The ranks of counts [user, topic].

    >>> cut(np.array([[0], [0.6], [3], [8]]), [[1, 2, 4, 8]]).ravel()
    array([0, 1, 2, 4], dtype=uint8)
    """
    if counts.shape[1] != len(edges):
        raise ValueError(f"{counts.shape[1]} topics, but edges for {len(edges)}")
    starts = np.full((max(map(len, edges)), len(edges)), np.inf, np.float32)
    for topic, own in enumerate(edges):
        starts[: len(own), topic] = [edge - _HALF for edge in own]
    ranks = np.zeros(counts.shape, np.uint8)
    _cut(np.require(counts, np.float32, ["C", "W"]), starts, ranks)
    return ranks


@kernel
def _cut(counts: Array, starts: Array, ranks: Array) -> None:
    for user in range(len(counts)):
        for topic in range(counts.shape[1]):
            rank = 0
            while rank < len(starts) and counts[user, topic] >= starts[rank, topic]:
                rank += 1
            ranks[user, topic] = rank
