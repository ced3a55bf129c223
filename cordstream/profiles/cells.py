"""The cells of a table, read as ranks."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from cordstream.compiled import Array
from cordstream.profiles.columns import Column, mapped
from cordstream.profiles.surveys import is_ticked
from cordstream.profiles.words import fold, is_unknown, listed, number
from cordstream.schema.errors import shorten
from cordstream.schema.topics import UNKNOWN, Topic

UNREADABLE = 254
_REMEMBERED_SPELLINGS = 200


class CellReader:
    """Reads one topic's cells: a level as people spell it, a rank, or a score from 0 to 1.

    >>> reader = CellReader(Topic("news", ("no", "some", "high")))
    >>> reader.ranks(pa.array([" High", "1.0", "N/A", "lots"])).tolist()
    [2, 1, 255, 254]
    """

    def __init__(self, topic: Topic, unknown: Iterable[str] = (), scores: bool = False) -> None:
        self._topic, self._scores = topic, scores
        self._unknown = set(map(fold, unknown))
        self._exact = {level: rank for rank, level in enumerate(topic.levels)}
        self._loose: dict[str | float, int] = {}
        for level, rank in self._exact.items():
            key = _key(level) if isinstance(level, str) else level
            self._loose[key] = UNREADABLE if key in self._loose else rank
        # A number is a rank, as in a message, unless it could be taken for a level.
        if all(isinstance(key, str) for key in self._loose):
            self._loose.update({rank: rank for rank in self._exact.values()})

    def ranks(self, column: Column) -> Array:
        """uint8: a rank, UNKNOWN or UNREADABLE."""
        if not self._scores:
            return mapped(column, self._rank, np.uint8)
        scores = self._numbers(column)
        size = len(self._topic.levels)
        bands = np.minimum(np.clip(scores, 0, 1) * size + 1e-6, size - 1)
        ranks = np.where((scores >= 0) & (scores <= 1), bands, UNREADABLE)
        return np.where(np.isnan(scores), UNKNOWN, ranks).astype(np.uint8)

    def fault(self, cell: object) -> str:
        """Why a cell is unreadable."""
        start = f"{shorten(self._topic.name, 40)}: {shorten(cell, 40)} is not"
        if self._scores:
            return f"{start} a score from 0 to 1"
        value, hint = number(fold(str(cell))), ""
        if value is not None and 0 < value < 1:
            hint = "; for scores, set input.scores"
        elif value is not None and not self._topic.numeric:
            hint = "; on a scale of names, a number is a rank from 0"
        return f"{start} one of {listed(self._topic.levels)}{hint}"

    def _rank(self, cell: str) -> int:
        if (rank := self._exact.get(cell)) is None:
            rank = self._loose.get(_key(cell), UNKNOWN if self._is_unknown(cell) else UNREADABLE)
            if rank != UNREADABLE and len(self._exact) < _REMEMBERED_SPELLINGS:
                self._exact[cell] = rank
        return rank

    def _is_unknown(self, cell: str) -> bool:
        return is_unknown(folded := fold(cell)) or folded in self._unknown

    def _numbers(self, column: Column) -> Array:
        """NaN for unknown, and -1 for what is no number."""
        if not self._unknown:
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return np.asarray(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
        return mapped(column, self._number, np.float64)

    def _number(self, cell: str) -> float:
        if self._is_unknown(cell):
            return np.nan
        value = number(fold(cell))
        return -1 if value is None else value


class TickReader(CellReader):
    """Reads whether a box is ticked, from a column of its own or from one that lists choices."""

    def __init__(self, topic: Topic, column: str) -> None:
        super().__init__(topic)
        self._column = column

    def ranks(self, column: Column) -> Array:
        return mapped(column, partial(is_ticked, self._topic.name, self._column), np.uint8)


def _key(cell: str) -> str | float:
    value = number(folded := fold(cell))
    return folded if value is None else value
