"""A schema from an estimator's parameters and the table that it is first fitted on."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from cordstream.estimators.tables import Categories, Table
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.limits import MAX_LEVELS
from cordstream.schema.topics import Level, Schema, Topic


def make_schema(
    table: Table, levels: Any, unordered: Any, topic_weights: Any, positions: Any
) -> Schema:
    """`ProfileEstimator` describes the parameters."""
    if isinstance(levels, Schema):
        if not (unordered is None and topic_weights is None and positions is None):
            raise InputError("a Schema already sets unordered, topic_weights and positions")
        return levels
    names = table.names or [f"x{t}" for t in range(table.codes.shape[1])]
    scales = _per_topic("levels", levels, names, shared=_all(levels, str))
    weights = _per_topic("topic_weights", topic_weights, names, shared=False)
    spacings = _per_topic("positions", positions, names, shared=_all(positions, Real))
    listed = unordered if _is_list(unordered) else [] if unordered is None else [unordered]
    nominal = {_index("unordered", key, names) for key in listed}
    # Columns of ranks share the longest scale, so that a topic's rare level may first come later.
    size = max(2, table.highest_rank() + 1) if any(scale is None for scale in scales) else 0
    topics = []
    for t, name in enumerate(names):
        found = table.categories.get(t)
        scale, ordered = _scale(name, scales[t], found, size)
        ordered = ordered and t not in nominal
        spacing = spacings[t] if ordered or isinstance(positions, Mapping) else None
        topics.append(Topic(name, scale, ordered, _weight(weights[t]), _spacing(spacing)))
    return Schema(tuple(topics))


def _scale(
    name: str, given: Any, found: Categories | None, size: int
) -> tuple[tuple[Level, ...], bool]:
    """A topic's levels, and whether they are ordered."""
    if _all(given, str | Real):
        return tuple(np.asarray(given, object).tolist()), True
    if given is not None and not (isinstance(given, Integral) and 2 <= int(given) <= MAX_LEVELS):
        raise InputError(
            f"levels: topic {shorten(name)} needs a count from 2 to {MAX_LEVELS} or a list of its "
            f"levels, not {shorten(given)}"
        )
    if found is None:
        return tuple(range(given or size)), True
    scale = found.levels if found.ordered else sorted(found.levels)
    if given is not None and len(scale) > given:
        raise InputError(f"topic {shorten(name)} has {len(scale)} levels, not {given}")
    spare = [max(scale) + 1] if scale and isinstance(scale[0], Real) else ["(none)", "(other)"]
    return (*scale, *spare[: max(0, 2 - len(scale))]), found.ordered


def _weight(given: Any) -> float:
    if given is not None and not isinstance(given, Real):
        raise InputError(f"topic_weights must be numbers, not {shorten(given)}")
    return 1.0 if given is None else float(given)


def _spacing(given: Any) -> Any:
    if _all(given, Real):
        return tuple(map(float, given))
    if given is not None and not isinstance(given, str):
        raise InputError(f"positions must be 'equal', 'frequency' or numbers, not {shorten(given)}")
    return given or "equal"


def _per_topic(parameter: str, value: Any, names: list[str], shared: bool) -> list[Any]:
    """A value for each topic, from one for all, a list or a mapping. None is the default."""
    if isinstance(value, Mapping):
        by_index = {_index(parameter, key, names): item for key, item in value.items()}
        return [by_index.get(t) for t in range(len(names))]
    if shared or not _is_list(value):
        return [value] * len(names)
    if len(value) != len(names):
        raise InputError(f"{parameter} has {len(value)} items, but X has {len(names)} topics")
    return list(value)


def _index(parameter: str, key: Any, names: list[str]) -> int:
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
        return int(key)
    if key not in names:
        raise InputError(f"{parameter}: no topic {shorten(key)}{suggest(str(key), names)}")
    return names.index(key)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def _all(value: Any, kind: Any) -> bool:
    return _is_list(value) and all(isinstance(item, kind) for item in value)
