"""CSV and its relatives. Arrow parses the cells; a first pass finds each row's line and width."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from cordstream.compiled import Array, inline, kernel
from cordstream.compiled.cores import shared_map
from cordstream.profiles.columns import Chunk
from cordstream.profiles.settings import InputSettings
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.texts import Texts
from cordstream.transports.files.limits import MAX_LINE_CHARS
from cordstream.transports.files.streams import Block, Input
from cordstream.transports.files.table import HEAD_ROWS, Table, find_header

_LINE_FEED, _QUOTE, _SPACE = b'\n" '


class DelimitedTable(Table):
    def __init__(self, file: Input, settings: InputSettings) -> None:
        super().__init__(file, settings)
        head = next(file.blocks(chars=256 * 1024), (b"",))[0].decode()
        declared = re.match(r'"?sep=([\t,;|])"?\n', head)  # Excel's hint
        if declared:
            head = head[declared.end() - 1 :]
        self._delimiter = settings.delimiter or (declared[1] if declared else _delimiter(head))
        rows, last_lines = _head_rows(head, self._delimiter)
        self.names, skipped, self.notes = find_header(rows, settings)
        self._first_line = [0, *last_lines][skipped] + 1

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return shared_map(lambda rows: self._parse(*rows, names), self._rows())

    def _rows(self) -> Iterator[tuple[Texts, Array, Array]]:
        """Each block's whole rows, with their lines and widths."""
        rest, line = b"", self._first_line
        for block in chain(self.file.blocks(), [Block(b"", sys.maxsize, 0)]):
            data = rest + block.data
            if block.first_line < self._first_line:
                data = data.split(b"\n", self._first_line - block.first_line)[-1]
            text, form = np.frombuffer(data, np.uint8), (ord(self._delimiter), len(self.names))
            found = np.empty((4, block.lines + rest.count(b"\n")), np.int64)
            count, line, sound = _find_rows(text, *form, not block.lines, line, found)
            ends, lines, widths, strays = found[:, :count]
            if strays.any():  # Arrow would take them to open cells
                (text := text.copy())[strays[strays > 0] - 1] = _SPACE
                data = text.tobytes()
            rest = data[ends[count - 1] :] if count else data
            if not sound or len(rest) > MAX_LINE_CHARS:
                break
            if count:
                rows = Texts.from_packed(data, np.diff(ends[:count], prepend=0))
                yield rows, lines[:count], widths[:count]
        if rest:
            raise InputError(f"line {line}: a quote opens and is not closed at the end of a cell")

    def _parse(self, rows: Texts, lines: Array, widths: Array, names: Sequence[str]) -> Chunk:
        whole = widths == len(self.names)
        ragged = ~whole & (widths > 0)
        rejections = [
            Rejection(line, f"{width} cells, where the table has {len(self.names)}")
            for line, width in zip(lines[ragged].tolist(), widths[ragged].tolist(), strict=True)
        ]
        names = list(dict.fromkeys(names))
        if not whole.any():
            return Chunk(dict.fromkeys(names, pa.array([], pa.string())), lines[whole], rejections)
        data = rows.data[: rows.sizes.sum()] if whole.all() else rows[whole].packed()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,  # the blocks were decoded already
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
            ),
        )
        if table.num_rows != np.count_nonzero(whole):
            raise InputError(f"the quoting after line {lines[0]} is ambiguous")
        table = table.combine_chunks()
        return Chunk({name: table[name].chunk(0) for name in names}, lines[whole], rejections)


def _head_rows(head: str, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(io.StringIO(head), delimiter=delimiter)
    rows, last_lines = [], []
    try:
        for row in islice(reader, HEAD_ROWS):
            rows.append(row)
            last_lines.append(reader.line_num)
    except csv.Error as error:  # a huge cell; the rows before it may be enough
        if not rows:
            raise InputError(f"line 1: {error}") from None
    return rows, last_lines


def _delimiter(head: str) -> str:
    """The one that gives most rows the same width. Commas are the likeliest inside a cell."""

    def agreement(delimiter: str) -> tuple[int, int]:
        rows = _head_rows(head, delimiter)[0]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max("\t;|,", key=agreement) if re.search("[\t;|]", head) else ","


@inline
def _is_stray(text: Array, at: int, delimiter: int, usual: int, width: int, last: bool) -> bool:
    """Whether a quote is only a letter: every line that its cell would cover is a whole row.

    Prose in a last column may have as many commas by chance, but hardly on three lines.
    """
    lines, closed, doubtful = 0, False, width == usual and delimiter != ord("\t")
    while at < len(text):
        byte, at = text[at], at + 1
        if byte == _QUOTE and not closed:
            closed = at == len(text) or text[at] != _QUOTE
            at += not closed
            if closed and not lines:
                return False
        elif byte == _LINE_FEED:
            if width != usual:
                return False
            lines, width = lines + 1, 1
            if closed:
                break
        width += byte == delimiter
    return (closed or last or lines > 2) and (lines > 2 or not doubtful)


@kernel
def _find_rows(
    text: Array, delimiter: int, usual: int, last: bool, line: int, found: Array
) -> tuple[int, int, bool]:
    """For each row: its end, its first line, its width or 0, and the end of any stray quote.

    Returns the count, the line after them, and False if a stray quote has swallowed lines.
    """
    ends, lines, widths, strays = found[0], found[1], found[2], found[3]
    count = at = inner = stray = 0
    width, filled, cell = 1, False, 0
    while at < len(text):
        byte = text[at]
        at += 1
        if byte == delimiter:
            width, cell = width + 1, at
        elif byte == _LINE_FEED:
            ends[count], lines[count], widths[count] = at, line, width * filled
            strays[count], stray = stray, 0
            count, line = count + 1, line + inner + 1
            width, filled, cell, inner = 1, False, at, 0
        elif (
            byte == _QUOTE and at - 1 == cell and _is_stray(text, at, delimiter, usual, width, last)
        ):
            stray = at
        elif byte == _QUOTE and at - 1 == cell:
            before = inner
            while at + 1 < len(text) and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
                inner += text[at] == _LINE_FEED
                filled |= text[at] > _SPACE
                at += 2 if text[at] == _QUOTE else 1
            at += 1
            if inner > before and at < len(text) and text[at] != delimiter and text[at] > _SPACE:
                return count, line, False
        else:
            filled |= byte > _SPACE
    return count, line, True
