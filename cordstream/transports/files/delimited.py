"""CSV and its relatives. Arrow parses the cells; a first pass finds each row's line and width."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from cordstream.compiled import Array, kernel
from cordstream.compiled.cores import shared_map
from cordstream.profiles.columns import Chunk
from cordstream.profiles.settings import InputSettings
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.texts import Texts
from cordstream.transports.files.limits import MAX_LINE_CHARS
from cordstream.transports.files.streams import Input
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
        for block in self.file.blocks():
            data = rest + block.data
            if block.first_line < self._first_line:
                data = data.split(b"\n", self._first_line - block.first_line)[-1]
            text = np.frombuffer(data, np.uint8)
            ends, lines, widths = np.empty((3, block.lines), np.int64)
            count, line, sound = _find_rows(text, ord(self._delimiter), line, ends, lines, widths)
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


@kernel
def _find_rows(
    text: Array, delimiter: int, line: int, ends: Array, lines: Array, widths: Array
) -> tuple[int, int, bool]:
    """Where each row ends, its first line, and its width, which is 0 if it is blank.

    Returns the count, the line after them, and False if a stray quote has swallowed lines.
    """
    count = at = inner = 0
    width, filled, cell = 1, False, 0
    while at < len(text):
        byte = text[at]
        at += 1
        if byte == delimiter:
            width, cell = width + 1, at
        elif byte == _LINE_FEED:
            ends[count], lines[count], widths[count] = at, line, width * filled
            count, line = count + 1, line + inner + 1
            width, filled, cell, inner = 1, False, at, 0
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
