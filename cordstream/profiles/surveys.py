"""What survey tools put in their exports: rows of headers, notes on each response, tick boxes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from cordstream.profiles.words import fold, is_unknown, squeeze

TICK_LEVELS = ("no", "yes")
_QUALTRICS_NOTES = (
    "startdate|enddate|status|ipaddress|progress|durationinseconds|finished|recordeddate"
    "|recipient.*|externalreference|location(latitude|longitude)|distributionchannel|userlanguage"
    "|qrecaptcha.*|qrelevantid.*|qballotbox.*|qduplicate.*|q[0-9]+(first|last)click|q[0-9]+clickcount"
)
_SURVEYMONKEY_NOTES = (
    "collectorid|startdate|enddate|ipaddress|emailaddress|(first|last)name|customdata[0-9]*"
)
_SECOND_HEADERS = {"response", "open-ended response"}
_MARKS = {"x", "✓", "✔", "checked", "selected", "on", "true", "yes", "y"}
_NUMBERED_BOX = re.compile(r"(?i)q[0-9]+(?:\.[0-9]+)?_[0-9]+")
_MOST_CHOICES = 30


def is_qualtrics(names: Iterable[str]) -> bool:
    squeezed = set(map(squeeze, names))
    return "responseid" in squeezed and bool(squeezed & {"startdate", "recordeddate", "progress"})


def survey_header_rows(top: Sequence[str], below: Sequence[Sequence[str]]) -> int | None:
    """For a survey tool's export, where the first rows below the top one are no answers."""
    imports = [any("importid" in fold(cell) for cell in row) for row in below[:2]]
    if any(imports):
        return 2 + imports.index(True)
    second = set(map(fold, below[0]))
    if is_qualtrics(top) and "responseid" in map(squeeze, second):
        return 2
    repeated = any(_SECOND_HEADERS.intersection(map(fold, row)) for row in below[1:])
    return 2 if second & _SECOND_HEADERS and not repeated else None


def notes_on_responses(names: Sequence[str]) -> list[str]:
    """The columns that a survey tool adds by itself."""
    if is_qualtrics(names):
        pattern = _QUALTRICS_NOTES
    elif "respondentid" in map(squeeze, names):
        pattern = _SURVEYMONKEY_NOTES
    else:
        pattern = "timestamp|emailaddress"
    return [name for name in names if re.fullmatch(pattern, squeeze(name))]


def find_ticks(tallies: Mapping[str, Counter[str]], scaled: Mapping[str, bool]) -> dict[str, str]:
    """The topics that are tick boxes, each with its column.

    `scaled` says of each column whether its cells make an ordered scale as they stand.

    >>> find_ticks({"Art": Counter(["Art", ""]), "Q": Counter(["A", "A;B"])}, {})
    {'Art': 'Art', 'A': 'Q', 'B': 'Q'}
    """
    ticks: dict[str, str] = {}
    for name, tally in tallies.items():
        answers = Counter({c.strip(): n for c, n in tally.items() if not is_unknown(fold(c))})
        if _is_box(name, answers, tally.total(), scaled.get(name, False)):
            ticks[name] = name
        elif not scaled.get(name):
            for choice in _choices(answers):
                taken = fold(choice) in map(fold, (*tallies, *ticks))
                ticks[f"{choice}: {name}" if taken else choice] = name
    return ticks


def _is_box(name: str, answers: Counter[str], rows: int, scaled: bool) -> bool:
    """A box's column holds its own label, or a mark, or nothing."""
    if len(spellings := set(map(fold, answers))) != 1:
        return False
    mark, label = spellings.pop(), fold(name)
    if label == mark or label.startswith(f"{mark}: ") or label.endswith(f"[{mark}]"):
        return True
    marked = (mark in _MARKS and not scaled) or _NUMBERED_BOX.fullmatch(name)
    return bool(marked) and answers.total() < rows


def _choices(answers: Counter[str]) -> list[str]:
    """The choices of a question that allows several.

    A comma is also used within answers, as in `No, never`. So it parts choices only if some
    choice comes first in one cell and later in another.
    """
    for separator in ";|,":
        counts, spellings = Counter[str](), dict[str, str]()
        first, later, combinations = set[str](), set[str](), Counter[str]()
        for cell, count in answers.most_common():
            parts = [spellings.setdefault(fold(p), p.strip()) for p in cell.split(separator)]
            parts = list(filter(None, parts))
            counts.update(dict.fromkeys(parts, count))
            combinations.update(parts)
            first, later = first | {*parts[:1]}, later | {*parts[1:]}
        recurs = first & later if separator == "," else max(combinations.values(), default=0) > 1
        usual = [part for part, n in counts.items() if n > 1 or counts.total() < _MOST_CHOICES]
        covered = sum(counts[part] for part in usual) >= 0.8 * counts.total()
        if later and recurs and covered and 1 < len(usual) <= _MOST_CHOICES:
            return sorted(usual, key=fold)
    return []


def is_ticked(topic: str, column: str, cell: str) -> bool:
    """
    >>> is_ticked("Sport", "Q", "News, sport"), is_ticked("Sport", "Q", "Sports")
    (True, False)
    """
    if topic == column:
        return not is_unknown(folded := fold(cell)) and folded not in ("0", "no", "false")
    choice = re.escape(fold(topic.removesuffix(f": {column}")))
    return re.search(rf"(?:^|[;|,]) ?{choice} ?(?:$|[;|,])", fold(cell)) is not None
