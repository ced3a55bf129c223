"""Topics and their scales."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import msgspec

from cordstream.schema.errors import InputError, shorten
from cordstream.schema.limits import MAX_CELLS, MAX_LEVELS, MAX_NAME_CHARS, MAX_TOPICS

type Level = str | int | float
type Positions = Literal["equal", "frequency"] | tuple[float, ...]

UNKNOWN = 255
"""The rank that stands for an unknown level in a uint8 array of ranks."""


class Topic(msgspec.Struct, frozen=True):
    """One column of a profile. `levels` are all names or all numbers, lowest first."""

    name: str
    levels: tuple[Level, ...]
    ordered: bool = True
    weight: float = 1.0
    positions: Positions = "equal"

    def __post_init__(self) -> None:
        if problem := self._name_problem() or self._scale_problem() or self._spacing_problem():
            raise InputError(f"topic {shorten(self.name)}: {problem}")

    @property
    def numeric(self) -> bool:
        """Whether an integer in a message is the level itself rather than its rank."""
        return not isinstance(self.levels[0], str)

    def _name_problem(self) -> str | None:
        names = [self.name, *(level for level in self.levels if isinstance(level, str))]
        if not all(0 < len(name) <= MAX_NAME_CHARS for name in names):
            return f"a name needs 1 to {MAX_NAME_CHARS} characters"
        return None

    def _scale_problem(self) -> str | None:
        numbers = [level for level in self.levels if not isinstance(level, str)]
        if not 2 <= len(self.levels) <= MAX_LEVELS:
            return f"a scale needs 2 to {MAX_LEVELS} levels, not {len(self.levels)}"
        if 0 < len(numbers) < len(self.levels):
            return "levels must be all names or all numbers"
        if not all(map(math.isfinite, numbers)):
            return "levels must be finite numbers"
        if repeated := _repeated(self.levels):
            return f"level {shorten(repeated[0])} is listed twice"
        return None

    def _spacing_problem(self) -> str | None:
        if not 1e-6 <= self.weight <= 1e6:
            return f"weight must be between 0.000001 and 1000000, not {self.weight}"
        if self.positions != "equal" and not self.ordered:
            return "an unordered topic has no positions"
        if isinstance(self.positions, str):
            known = self.positions in ("equal", "frequency")
            return None if known else "positions must be 'equal', 'frequency' or a list of numbers"
        if len(self.positions) != len(self.levels):
            return f"{len(self.levels)} levels need as many positions, not {len(self.positions)}"
        if not all(1e-6 <= high - low <= 1e6 for low, high in pairwise(self.positions)):
            return "positions must rise, in steps between 0.000001 and 1000000"
        return None


class Schema(msgspec.Struct, frozen=True, dict=True):
    """The topics of a profile, in order."""

    topics: tuple[Topic, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.topics) <= MAX_TOPICS:
            raise InputError(f"a schema needs 1 to {MAX_TOPICS} topics, not {len(self.topics)}")
        if repeated := _repeated(self.names):
            raise InputError(f"topic {shorten(repeated[0])} is listed twice")
        if sum(self.sizes) > MAX_CELLS:
            raise InputError(f"{sum(self.sizes)} levels over all topics; the limit is {MAX_CELLS}")

    @classmethod
    def uniform(cls, names: Iterable[str], levels: Iterable[Level]) -> Self:
        """Topics that share one ordered scale."""
        scale = tuple(levels)
        return cls(tuple(Topic(name, scale) for name in names))

    def __len__(self) -> int:
        return len(self.topics)

    @cached_property
    def names(self) -> list[str]:
        return [topic.name for topic in self.topics]

    @cached_property
    def sizes(self) -> list[int]:
        """How many levels each topic has."""
        return [len(topic.levels) for topic in self.topics]

    def describe(self, ranks: Sequence[int]) -> dict[str, Level | None]:
        """One profile as a message would spell it.

        >>> Schema.uniform(["news", "sports"], ["no", "some", "high"]).describe([2, UNKNOWN])
        {'news': 'high', 'sports': None}
        """
        return {
            topic.name: None if rank == UNKNOWN else topic.levels[rank]
            for topic, rank in zip(self.topics, ranks, strict=True)
        }


def _repeated(values: Iterable[Level]) -> list[Level]:
    return [value for value, count in Counter(values).items() if count > 1]
