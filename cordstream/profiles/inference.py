"""Topics and scales, inferred from how often each cell occurs in each column."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain, combinations

from cordstream.profiles.edges import DEFAULT_LEVELS
from cordstream.profiles.scales import KNOWN_STEPS, ladder
from cordstream.profiles.words import fold, is_unknown, listed, number
from cordstream.schema.limits import MAX_LEVELS, MAX_NAME_CHARS
from cordstream.schema.topics import Level, Topic

MOST_CELLS = 500  # a tally may stop counting once it has this many different cells
_MOST_NUMBERS = 21  # 0 to 20
_MOST_CATEGORIES = 30
_MOST_SHARED_NUMBERS = 11  # 0 to 10
_SLIP_SHARE = 0.02
_MOST_SLIPS = 6
_PERSONAL = re.compile(r"^[0-9]{1,3}(\.[0-9]{1,3}){3}\b|^[0-9a-f:]+::|\w@[\w-]+\.\w")


@dataclass(slots=True)
class Guess:
    """What one column seems to be. Without levels it is no topic, and `remark` says why."""

    levels: list[Level] = field(default_factory=list)
    kind: str = ""  # of scale: columns of one kind share their levels
    remark: str = ""

    def topic(self, name: str) -> Topic:
        return Topic(name, tuple(self.levels), ordered=self.kind != "unordered")


def guess_columns(
    tallies: Mapping[str, Counter[str]], unknown: Iterable[str] = (), keep_constant: bool = False
) -> dict[str, Guess]:
    """A guess for each column.

    >>> guesses = guess_columns({"news": Counter(["often", "Never"]), "art": Counter(["rarely"])})
    >>> guesses["art"].levels
    ['Never', 'rarely', 'often']
    """
    skipped = set(map(fold, unknown))
    guesses = {name: _guess(_answers(tally, skipped)) for name, tally in tallies.items()}
    _share_numbers([guess for guess in guesses.values() if guess.kind == "whole numbers"])
    _share_words(guesses.values())
    varied = [guess for guess in guesses.values() if len(guess.levels) > 1]
    for guess in guesses.values():
        if len(guess.levels) == 1 and keep_constant and varied:
            # Such a file has one scale, as a rule, of which this topic has shown one level.
            fitting = (other for other in varied if guess.levels[0] in other.levels)
            model = next(fitting, guess)
            guess.levels, guess.kind = model.levels, model.kind
        if len(guess.levels) == 1:
            guess.remark, guess.levels = f"its only value is {listed(guess.levels)}", []
    return guesses


def are_scores(cells: Iterable[str]) -> bool:
    """Whether nearly all the different cells lie from 0 to 1, and some strictly between."""
    values = [number(cell) for cell in map(fold, cells) if not is_unknown(cell)]
    inside = [value for value in values if value is not None and 0 <= value <= 1]
    return any(0 < value < 1 for value in inside) and len(inside) >= 0.9 * len(values)


def _answers(tally: Counter[str], skipped: set[str]) -> Counter[str]:
    """The known cells, each in its commonest spelling."""
    spellings: dict[str | float, str] = {}
    answers: Counter[str] = Counter()
    for cell, count in sorted(tally.items(), key=lambda item: (-item[1], item[0])):
        if not is_unknown(folded := fold(cell)) and folded not in skipped:
            key = folded if (value := number(folded)) is None else value
            answers[spellings.setdefault(key, " ".join(cell.split()))] += count
    return answers


def _guess(answers: Counter[str]) -> Guess:
    if not answers:
        return Guess(remark="it is empty")
    guess = _ordered(answers)
    if guess and guess.levels:
        return guess
    if guess := _despite_slips(answers) or guess:
        return guess
    varied = len(answers) > max(4, 0.6 * answers.total())
    if any(map(_PERSONAL.search, answers)):
        return Guess(remark="it holds addresses")
    if varied or len(answers) > _MOST_CATEGORIES or max(map(len, answers)) > MAX_NAME_CHARS:
        return Guess(remark="it is free text, or has too many different values")
    remark = "the order is not known; if there is one, sort the levels and drop `ordered`"
    return Guess([*sorted(answers, key=fold)], "unordered", remark if len(answers) > 2 else "")


def _despite_slips(answers: Counter[str]) -> Guess | None:
    """A few bad cells should cost their own rows, and not the order of the whole column."""
    few = max(_SLIP_SHARE * answers.total(), 1)
    rare = sorted((cell for cell in answers if answers[cell] <= few), key=fold)
    if len(rare) > _MOST_SLIPS:
        rare = [cell for cell in rare if number(fold(cell)) is None]
    sizes = range(1, 4) if len(rare) <= _MOST_SLIPS else ()
    for slips in chain.from_iterable(combinations(rare, size) for size in sizes):
        rest = [cell for cell in answers if cell not in slips]
        plausible = sum(answers[cell] for cell in slips) <= few and (
            (len(rest) > 2 and answers.total() >= 10) or _is_slip(slips[0], rest)
        )
        if plausible and (guess := _ordered(rest)) and guess.levels:
            guess.remark = f"rows with {listed(slips)} are rejected, unless input.unknown lists it"
            return guess
    return None


def _is_slip(cell: str, others: list[str]) -> bool:
    """In a short table an odd value may be meant. It is a slip if it is nearly a likely one."""
    if len(others) < 2:
        return False
    if all(number(fold(other)) is not None for other in others):
        return number(fold(cell)) is None
    likely = [one for one in (*map(fold, others), *KNOWN_STEPS) if abs(len(one) - len(cell)) <= 2]
    return bool(get_close_matches(fold(cell), likely, cutoff=0.72))


def _ordered(answers: Iterable[str]) -> Guess | None:
    cells = list(answers)
    values = [value for cell in cells if (value := number(fold(cell))) is not None]
    if len(values) == len(cells):
        return _numbers(cells, sorted(values))
    if len(cells) > MAX_LEVELS or max(map(len, cells)) > MAX_NAME_CHARS:
        return None
    if not (found := ladder(cells)) or len(set(found[1].values())) < len(cells):
        return None
    return Guess([*sorted(cells, key=found[1].__getitem__)], found[0])


def _numbers(cells: list[str], values: list[float]) -> Guess:
    if are_scores(cells):
        return Guess([*DEFAULT_LEVELS], "scores")
    whole = all(value.is_integer() and abs(value) < 2**53 for value in values)
    if whole and values[-1] - values[0] < _MOST_NUMBERS:
        return Guess([*range(int(values[0]), int(values[-1]) + 1)], "whole numbers")
    halves = all((2 * value).is_integer() for value in values) and not whole
    if halves and values[-1] - values[0] < _MOST_NUMBERS / 2:
        return Guess([*values], "numbers")
    if len(values) <= _MOST_SHARED_NUMBERS and all(v % 5 == 0 and 0 <= v <= 100 for v in values):
        return Guess([*map(int, values)], "numbers")
    return Guess(remark="it is a quantity or a code, not a scale")


def _share_numbers(guesses: list[Guess]) -> None:
    """Ratings on one scale keep all its steps, though some column never uses them."""
    rated = [guess for guess in guesses if guess.levels not in ([0, 1], [0], [1])]
    sharing = guesses if 2 * len(rated) >= len(guesses) else rated
    sharing = [guess for guess in sharing if all(0 <= int(level) <= 10 for level in guess.levels)]
    used = [int(level) for guess in sharing for level in guess.levels]
    if any(len(guess.levels) > 1 for guess in sharing):
        for guess in sharing:
            guess.levels = [*range(min(used), max(used) + 1)]


def _share_words(guesses: Iterable[Guess]) -> None:
    """Columns on one ladder get all the steps that any of them uses."""
    groups: defaultdict[str, list[Guess]] = defaultdict(list)
    for guess in guesses:
        if guess.kind not in ("", "unordered", "scores") and "numbers" not in guess.kind:
            groups[guess.kind].append(guess)
    if "amount" in groups:  # "no" alone fits more than one ladder
        groups["amount"] += [g for g in groups["yes or no"] if [*map(_folded, g.levels)] == ["no"]]
        groups["yes or no"] = [g for g in groups["yes or no"] if g not in groups["amount"]]
    for kind, group in groups.items():
        spellings = {_folded(level): str(level) for guess in group[::-1] for level in guess.levels}
        if kind == "amount" and spellings.keys() <= set(DEFAULT_LEVELS):
            ours = spellings.keys() & {"little", "absolute"}
            spellings = ({level: level for level in DEFAULT_LEVELS} if ours else {}) | spellings
        if spellings and (shared := _ordered(spellings.values())):
            for guess in group:
                guess.levels = shared.levels


def _folded(level: Level) -> str:
    return fold(str(level))
