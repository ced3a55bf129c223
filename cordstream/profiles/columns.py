"""Rows in bulk, as Arrow columns: what every reader of tables and events produces."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.placeholders import are_placeholders
from cordstream.schema.batch import Rejection
from cordstream.schema.limits import MAX_ID_BYTES
from cordstream.schema.texts import Texts

type Column = Any  # a pyarrow.Array of strings, numbers or times; pyarrow has no stubs


_encode_json = msgspec.json.Encoder(enc_hook=str).encode


@dataclass(slots=True)
class Chunk:
    """Some rows, each with its place in the input, and those among them that were unreadable."""

    columns: dict[str, Column]
    places: Array  # int64, rising
    rejections: list[Rejection] = field(default_factory=list)
    ignored: int = 0  # sound records that hold no row, such as a database's note of a deletion

    def __len__(self) -> int:
        return len(self.places)

    def at(self, places: Array) -> Chunk:
        """The same rows, whose places so far were indexes into these."""
        rejections = [Rejection(int(places[at]), why) for at, why in self.rejections]
        return Chunk(self.columns, places[self.places], rejections, self.ignored)

    def interleaved(self, other: Chunk) -> Chunk:
        """The rows of both, in order of place. A column of two types becomes text."""
        places, columns = np.concatenate([self.places, other.places]), dict(other.columns)
        order = np.argsort(places, kind="stable")
        for name in self.columns | other.columns if len(self) else ():
            parts = self.get(name), other.get(name)
            kinds = {part.type for part in parts if part.null_count < len(part)}
            kind = kinds.pop() if len(kinds) == 1 else pa.string()
            columns[name] = pa.concat_arrays([part.cast(kind) for part in parts]).take(order)
        rejections = self.rejections + other.rejections
        return Chunk(columns, places[order], rejections, self.ignored + other.ignored)

    def has(self, name: str) -> bool:
        """Whether any row has this field."""
        return name in self.columns and self.columns[name].null_count < len(self)

    def get(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else pa.nulls(len(self), pa.string())

    def where(self, kept: Array) -> Chunk:
        if kept.all():
            return self
        columns = {name: column.filter(kept) for name, column in self.columns.items()}
        return Chunk(columns, self.places[kept], self.rejections, self.ignored)

    def coded(self, names: Sequence[str]) -> Chunk:
        """The same rows, with a byte for each cell of those named columns that have few values."""
        columns = dict(self.columns)
        for name in names:
            cells, which = distinct(columns[name])
            if len(cells) <= 256:
                columns[name] = pa.DictionaryArray.from_arrays(
                    which.astype(np.uint8), cells, safe=False
                )
        return Chunk(columns, self.places, self.rejections)


class Sieve:
    """Tracks which rows of a chunk are still good. A row is rejected for its first fault."""

    def __init__(self, chunk: Chunk) -> None:
        self.good = np.ones(len(chunk), bool)
        self.rejections = list(chunk.rejections)
        self._places = chunk.places

    def reject(self, bad: Array, reason: str | Callable[[int], str]) -> None:
        """`reason` may be a function of the row."""
        for row in np.flatnonzero(bad & self.good).tolist():
            why = reason if isinstance(reason, str) else reason(row)
            self.rejections.append(Rejection(int(self._places[row]), why))
            self.good[row] = False

    def drop(self, unwanted: Array) -> int:
        """Leave out rows that are no fault, and say how many."""
        count = int(np.count_nonzero(unwanted & self.good))
        self.good &= ~unwanted
        return count

    def ids(self, column: Column) -> Texts:
        """The user ids of all rows, rejecting those that cannot be one."""
        ids = texts(trimmed(column))
        self.reject((ids.sizes == 0) | are_placeholders(ids), "no user id")
        self.reject(ids.sizes > MAX_ID_BYTES, f"the user id is over {MAX_ID_BYTES} bytes")
        return ids


def as_text(column: Column) -> Column:
    """Strings without nulls."""
    column = column if column.type == pa.string() else column.cast(pa.string())
    return column.fill_null("") if column.null_count else column


def trimmed(column: Column) -> Column:
    return pc.utf8_trim_whitespace(as_text(column))


def first_filled(columns: Sequence[Column]) -> Column:
    first, *others = [one for one in columns if one.null_count < len(one)] or columns[:1]
    for other in others:
        first = trimmed(first)
        first = pc.if_else(pc.equal(first, ""), as_text(other), first)
    return first


def flags(column: Column) -> Array:
    return np.asarray(column.to_numpy(zero_copy_only=False), bool)


def distinct(column: Column) -> tuple[Column, Array]:
    """The different cells as strings, and for each row which of them it holds."""
    if not isinstance(column, pa.DictionaryArray):
        column = pc.dictionary_encode(column, null_encoding="encode")
    return as_text(column.dictionary), column.indices.to_numpy()


def mapped(column: Column, function: Callable[[str], Any], dtype: type) -> Array:
    """`function` of each cell's text, called once for each different one."""
    cells, which = distinct(column)
    return np.fromiter(map(function, cells.to_pylist()), dtype, len(cells)).take(which)


def texts(strings: Column) -> Texts:
    """A view of a column of strings that has no nulls."""
    if not len(strings):
        return Texts.of([])
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)
    buffer = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
    return Texts(buffer, bounds[:-1], np.diff(bounds))


def from_texts(cells: Texts) -> Column:
    """The reverse of `texts`. Each must be UTF-8."""
    offsets = np.append(0, np.cumsum(cells.sizes)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(cells.packed())]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def from_values(values: Sequence[Any], structured: bool = False) -> Column:
    """A column of Python values. Unless all are text or all are integers, they become text."""
    if values and values[0] is None and values.count(None) == len(values):
        return pa.nulls(len(values), pa.string())
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds == {int}:
            return pa.array(values, pa.int64())
        if kinds <= {str}:
            return pa.array(values, pa.string())
    except OverflowError:
        pass
    return pa.array(list(map(_json_or_text if structured else cell_text, values)), pa.string())


def _json_or_text(value: Any) -> str:
    if type(value) is list and len(value) == 1 and type(value[0]) is str:
        return value[0]
    if isinstance(value, list | dict):
        with suppress(TypeError):  # msgpack allows keys that JSON does not
            return _encode_json(value).decode()
    return cell_text(value)


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would spell it. A list or an object is no value."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.hex()
    return "" if value is None or isinstance(value, list | dict) else str(value)
