"""What all tabular formats share: named columns, read in chunks, and a header to be found."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.profiles.columns import Chunk, trimmed
from cordstream.profiles.settings import InputSettings, PresetName
from cordstream.profiles.surveys import is_qualtrics, survey_header_rows
from cordstream.profiles.words import Names, column_for, fold, number
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_NAME_CHARS
from cordstream.transports.files.limits import MAX_COLUMNS
from cordstream.transports.files.streams import Input

HEAD_ROWS = 200  # those from which the header and the delimiter are told


class Table(ABC):
    """Each call of `chunks` reads from the start."""

    names: list[str]
    preset: PresetName | None = None  # the events that the format is known to hold
    is_open = False  # whether any field may turn up, and not only those in `names`
    holds_changes = False  # whether its rows are a database's, each with its key in `id`
    structured: Sequence[str] = ()  # the columns whose lists and objects are wanted, as JSON

    def __init__(self, file: Input, settings: InputSettings) -> None:
        self.file, self.settings = file, settings
        self.notes: list[str] = []

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]: ...

    def chunks_holding(self, text: bytes, names: Sequence[str]) -> Iterator[Chunk]:
        """At least the rows that hold this text. Some formats can pass over the others quickly."""
        return self.chunks(names)

    def find(self, name: str) -> str | None:
        """The column that `name` means, if there is one."""
        return None if (place := self.known.find(name)) is None else self.names[place]

    def column(self, name: str, purpose: str) -> str:
        """The column that a config means by `name`."""
        return self.find(name) or self.known.require(name, purpose)

    @cached_property
    def known(self) -> Names:
        return Names(self.names)

    @cached_property
    def sample(self) -> Chunk:
        """The first rows, with every column."""
        chunk = next(self.chunks(self.names), None)
        if chunk is None:
            columns = dict.fromkeys(self.names, pa.array([], pa.string()))
            return Chunk(columns, np.zeros(0, np.int64))
        return chunk

    def is_key(self, *names: str, share: float = 0.9) -> bool:
        """Whether that share of the first rows differ in these columns."""
        cells = pc.binary_join_element_wise(*(trimmed(self.sample.columns[n]) for n in names), "\0")
        return bool(pc.count_distinct(cells).as_py() >= share * len(cells))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"has {columns:,} columns; the limit is {MAX_COLUMNS:,}")


class Header(NamedTuple):
    names: list[str]
    rows: int  # that are no data, counted from the top
    notes: list[str]


def find_header(rows: list[list[str]], settings: InputSettings) -> Header:
    """Pass over titles, then take up to three rows of names.

    >>> find_header([["Survey"], [], ["id", "news"], ["u1", "high"]], InputSettings())[:2]
    (['id', 'news'], 3)
    """
    check_width(max(map(len, rows), default=0))
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    start = _title_rows(rows) if settings.skip_rows is None else settings.skip_rows
    filled = [at for at in range(start, len(rows)) if any(rows[at])]
    if not filled:
        raise InputError("is empty")
    body = [rows[at] for at in filled]
    notes = []
    if titles := sum(map(any, rows[:start])):
        notes.append(f"passed over {titles} row(s) above the header (input.skip_rows)")
    count = _header_rows(body) if settings.header_rows is None else settings.header_rows
    if settings.header_rows is None and count != 1:
        notes.append(f"found {count or 'no'} header rows (input.header_rows)")
    count = min(count, len(body))
    names = [] if count == 0 else body[0]
    if count > 1 and not is_qualtrics(names):  # whose second row holds the questions in full
        names = _joined(names, body[1])
    names = _padded(names, body[count:])
    return Header(_unique(names), filled[count - 1] + 1 if count else filled[0], notes)


def _title_rows(rows: list[list[str]]) -> int:
    """How many rows at the top are blank, comments, or much emptier than the table's."""
    filled = sorted(sum(map(bool, row)) for row in rows if any(row))
    if not filled:
        return 0
    usual = filled[len(filled) * 3 // 4]
    width = Counter(len(row) for row in rows if any(row)).most_common(1)[0][0]
    for at, (row, following) in enumerate(pairwise([*rows, ["end"]])):
        cells = sum(map(bool, row))
        comment = bool(cells) and row[0].startswith("#") and len(row) != width
        label = cells <= 2 and cells < usual and (usual > 3 or not any(following))  # name: value
        title = cells == 1 < usual and (bool(row[0]) or usual > 2)  # not a nameless id column
        if cells and not (comment or label or title or 2 * len(row) < width):
            return at
    return 0


def _header_rows(body: list[list[str]]) -> int:
    top, below = body[0], body[1:]
    user = column_for("user", top)
    if (not user or any(user in row for row in below if row != top)) and _like_data(top, below):
        return 0
    if len(below) < 2:
        return 1
    second = below[0]
    if surveys := survey_header_rows(top, below):
        return surveys
    gaps = [at for at in range(1, len(second)) if second[at] and not any(top[at : at + 1])]
    spans = bool(gaps) and len(top) >= len(second) and all(second[at - 1] for at in gaps)
    return 2 if spans and (not second[0] or not _like_data(second, below[1:])) else 1


def _like_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether most cells are numbers, or recur in their own column."""
    below = [other for other in below if other != row] or below  # files joined end to end
    alike = [
        number(fold(cell)) is not None or any(other[at : at + 1] == [cell] for other in below)
        for at, cell in enumerate(row)
        if cell
    ]
    return 2 * sum(alike) > len(alike)


def _joined(top: list[str], second: list[str]) -> list[str]:
    """Names from a question that spans columns, and each column's own label."""
    width = max(len(top), len(second))
    top, second = ([*row, *[""] * (width + 1 - len(row))] for row in (top, second))
    labels, names, question = Counter(second), [], ""
    for at, label in enumerate(second[:width]):
        question = top[at] or question
        alone = top[at] and (top[at + 1] or not second[at + 1])
        if not label or (alone and (labels[label] > 1 or label == "Response")):
            names.append(top[at])
        else:
            names.append(label if labels[label] == 1 else f"{label}: {question}")
    return names


def _padded(names: list[str], body: list[list[str]]) -> list[str]:
    """A name for each cell of the usual row. Extra cells get one only where they are empty."""
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    extra = [row for row in body if any(row[len(names) :])]
    if any(names[width:]) or (names and 2 * len(extra) > len(body)):
        width = len(names)
    return [*names[:width], *[""] * (width - len(names))]


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for at, name in enumerate(names, 1):
        name = name[: MAX_NAME_CHARS - 10] or f"column_{at}"
        while seen[name]:
            seen[name] += 1
            name = f"{name} ({seen[name]})"
        seen[name] += 1
        unique.append(name)
    return unique
