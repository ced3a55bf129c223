"""Rules as one program, each step of which works on many users at once.

What a rule can ask about is a column of small numbers. Every comparison becomes "this column is in
this range", and `not` is moved down into those ranges. An unknown level is in no range, so it
matches no comparison, negated or not.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.schema.audiences import (
    Comparator,
    InSegment,
    IsCore,
    Joined,
    LevelIs,
    Not,
    Rule,
    SeenWithin,
    TierIs,
)
from cordstream.schema.limits import MAX_NESTING
from cordstream.schema.topics import Schema

# The columns that are no topic. A topic's column is known by its place in the schema.
FIRST, SECOND, CORE, TIER, AGE = range(-5, 0)
_RANGE, _AND, _OR, _STORE = range(4)
_NEVER, _TOP = (1, 0), 30_000
_BLOCK = 512  # users
Step = tuple[int, int, int, int]


class Program:
    """Segments go by their place in `segments`, and an age by how many `ages_s` it is over."""

    def __init__(self, rules: dict[int, Rule], schema: Schema, segments: Sequence[int]) -> None:
        """Each rule's key is its row in the result."""
        self._schema, self._segments = schema, list(segments)
        self._topics = {name: t for t, name in enumerate(schema.names)}
        self.ages_s = sorted({age for rule in rules.values() for age in _ages(rule)})
        self.columns: dict[int, int] = {}  # those that are needed, each with its place
        self.problems: dict[int, str] = {}
        steps: list[Step] = []
        for self._row, rule in rules.items():
            steps += [*self._steps(rule, negated=False), (_STORE, self._row, 0, 0)]
        self._program = np.array(steps, np.int16).reshape(-1, 4)

    def run(self, columns: Array, members: Array) -> None:
        """From int16 [column, user], fill the rules' rows of a zeroed uint8 [audience, user]."""
        _run(self._program, columns, np.empty((MAX_NESTING + 6, _BLOCK), np.uint8), members)

    def _steps(self, rule: Rule, negated: bool) -> Iterator[Step]:
        match rule:
            case Not(part):
                yield from self._steps(part, not negated)
            case Joined(word, parts):
                join = _AND if (word == "and") != negated else _OR
                for at, part in enumerate(parts):
                    yield from self._steps(part, negated)
                    yield from [(join, 0, 0, 0)] * (at > 0)
            case LevelIs(name, comparator, level, removed):
                t = None if removed else self._topics.get(name)
                if t is None or level not in (levels := self._schema.topics[t].levels):
                    yield self._broken(f"the topic {name!r} has been removed")
                else:
                    rank, span = levels.index(level), (0, len(levels) - 1)
                    yield from self._compare(t, comparator, rank, negated, span)
            case InSegment(segment, first_only):
                if segment not in self._segments:
                    yield self._broken(f"segment {segment} has ended")
                    return
                place = self._segments.index(segment)
                yield from self._compare(FIRST, "=", place, negated, (-1, _TOP))
                if not first_only:
                    yield from self._compare(SECOND, "=", place, negated, (-1, _TOP))
                    yield _AND if negated else _OR, 0, 0, 0
            case IsCore():
                yield from self._compare(CORE, "=", 1, negated, (0, 1))
            case TierIs(comparator, tier):
                yield from self._compare(TIER, comparator, tier, negated, (1, _TOP))
            case SeenWithin(seconds):
                yield from self._compare(AGE, "<=", self.ages_s.index(seconds), negated, (0, _TOP))

    def _compare(
        self, column: int, comparator: Comparator, value: int, negated: bool, span: tuple[int, int]
    ) -> Iterator[Step]:
        """`span` holds all the column's known values."""
        below, above = (comparator == "!=" or sign in comparator for sign in "<>")
        equal = comparator in ("=", "<=", ">=")
        below, equal, above = below != negated, equal != negated, above != negated
        place = self.columns.setdefault(column, len(self.columns))
        if below and above:
            yield from [(_RANGE, place, span[0], value - 1), (_RANGE, place, value + 1, span[1])]
            yield _OR, 0, 0, 0
        else:
            low = span[0] if below else value + (not equal)
            yield _RANGE, place, low, span[1] if above else value - (not equal)

    def _broken(self, problem: str) -> Step:
        """What is gone is unknown for everyone."""
        self.problems[self._row] = problem
        return _RANGE, self.columns.setdefault(CORE, len(self.columns)), *_NEVER


def _ages(rule: Rule) -> Iterator[float]:
    match rule:
        case SeenWithin(seconds):
            yield seconds
        case Not(part):
            yield from _ages(part)
        case Joined(_, parts):
            yield from (age for part in parts for age in _ages(part))


@kernel
def _run(program: Array, columns: Array, stack: Array, members: Array) -> None:
    for start in range(0, members.shape[1], _BLOCK):
        # An unsigned index needs no check for its sign, so the loops can use vectors.
        first, size, top = np.uint64(start), min(_BLOCK, members.shape[1] - start), 0
        for step in range(len(program)):
            action, place = program[step, 0], program[step, 1]
            top += 1 if action == _RANGE else -1
            if action == _RANGE:
                low, high = program[step, 2], program[step, 3]
                for i in range(size):
                    value = columns[place, first + np.uint64(i)]
                    stack[top, i] = (low <= value) & (value <= high)
            elif action == _AND:
                for i in range(size):
                    stack[top, i] &= stack[top + 1, i]
            elif action == _OR:
                for i in range(size):
                    stack[top, i] |= stack[top + 1, i]
            else:
                for i in range(size):
                    members[place, first + np.uint64(i)] = stack[top + 1, i]
