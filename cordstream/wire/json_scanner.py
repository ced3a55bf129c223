"""Plain JSON objects straight to columns, with no Python object for any of their values.

Nearly all events are *plain*. The scanner leaves every other record to msgspec, which alone says
what is wrong with one. A record is not plain if it is broken, or if a wanted value is a fraction,
has an escape in it, comes twice, or is a list or JSON text where an object may be.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.compiled.ops import copy_bytes
from cordstream.profiles.columns import Column
from cordstream.schema.texts import Texts, is_utf8, same_bytes
from cordstream.wire.json_syntax import (
    COMMA,
    MINUS,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    TO_CLOSE,
    ZERO,
    byte_at,
    past_key,
    past_space,
    past_text,
    past_value,
)

Path = tuple[str, ...]

_HAS_CHILDREN, _STRUCTURED, _SHUNNED = 1, 2, 4
_CELL = np.dtype([(name, np.int64) for name in ("field", "row", "start", "size", "is_number")])


class _Fields(NamedTuple):
    """Field 0 is the record itself."""

    keys: Array
    starts: Array
    sizes: Array
    parents: Array
    traits: Array
    slots: Array  # an open-addressed table of the fields, 0 where empty


class JsonScanner:
    """Each of `paths` comes after its parent. No plain record has a `shunned` key at its top.

    >>> scanner = JsonScanner([("a",), ("a", "b")])
    >>> columns, plain = scanner.scan([b'{"a": {"b": "x"}}', b'{"a": [1]}', b'{"c": [1]}'])
    >>> columns["a", "b"].to_pylist(), plain.tolist()
    (['x', None], [True, False, True])
    """

    def __init__(
        self, paths: Sequence[Path], structured: Collection[Path] = (), shunned: Sequence[str] = ()
    ) -> None:
        self._paths = every = [(), *paths, *((key,) for key in shunned)]
        numbers = {path: number for number, path in enumerate(every)}
        keys = Texts.of(path[-1] if path else "" for path in every)
        parents = np.array([numbers[path[:-1]] for path in every])
        traits = np.array([_STRUCTURED * (path in structured) for path in every])
        traits[parents], traits[1 + len(paths) :] = _HAS_CHILDREN, _SHUNNED
        slots = np.zeros(8 << len(every).bit_length(), np.int64)
        self._fields = _Fields(keys.data, keys.starts, keys.sizes, parents, traits, slots)
        _fill_slots(self._fields)

    def scan(self, records: Sequence[bytes]) -> tuple[dict[Path, Column], Array]:
        """The fields that any plain record has, with a row for each such; and which are plain."""
        texts, fields = Texts.of(records), len(self._paths)
        cells = np.empty(min(len(texts.data) // 4, fields * len(texts)) + 1, _CELL)
        plain, seen_in = np.zeros(len(texts), bool), np.full(fields, -1)
        count = _scan(self._fields, texts.data, texts.starts, texts.sizes, seen_in, cells, plain)
        return self._columns(texts.data, cells[:count], int(plain.sum())), plain

    def _columns(self, data: Array, cells: Array, rows: int) -> dict[Path, Column]:
        filled, size, numbers = totals = np.zeros((3, len(self._paths)), np.int64)
        _count(cells, totals)
        present, starts = np.flatnonzero(filled), np.cumsum(size) - size
        joined, sizes = np.empty(size.sum(), np.uint8), np.full((len(present), rows), -1, np.int32)
        _distribute(data, cells, np.cumsum(filled > 0) - 1, starts.copy(), joined, sizes)
        columns = {}
        for field, own in zip(present.tolist(), sizes, strict=True):
            offsets = np.zeros(rows + 1, np.int32)
            np.cumsum(np.maximum(own, 0), out=offsets[1:])
            buffers = np.packbits(own >= 0, bitorder="little"), offsets, joined[starts[field] :]
            column = pa.Array.from_buffers(pa.string(), rows, list(map(pa.py_buffer, buffers)))
            whole = numbers[field] == filled[field]
            columns[self._paths[field]] = column.cast(pa.int64()) if whole else column
        return columns


@kernel
def _count(cells: Array, totals: Array) -> None:
    for i in range(len(cells)):
        field = cells[i]["field"]
        totals[0, field] += 1
        totals[1, field] += cells[i]["size"]
        totals[2, field] += cells[i]["is_number"]


@kernel
def _distribute(
    data: Array, cells: Array, columns: Array, ends: Array, joined: Array, sizes: Array
) -> None:
    for i in range(len(cells)):
        field, size = cells[i]["field"], cells[i]["size"]
        copy_bytes(joined, ends[field], data, cells[i]["start"], size)
        sizes[columns[field], cells[i]["row"]] = size
        ends[field] += size


@subroutine
def _slot(fields: _Fields, parent: int, data: Array, start: int, size: int) -> int:
    """The slot of the field with this key, or the empty one where it would go."""
    slot = parent * 61 + size * 31 + (data[start] * 7 + data[start + size - 1] if size else 0)
    while True:
        slot = (slot + 1) & (len(fields.slots) - 1)
        field = fields.slots[slot]
        if not field or (
            fields.sizes[field] == size
            and fields.parents[field] == parent
            and same_bytes(data, start, fields.keys, fields.starts[field], size)
        ):
            return int(slot)


@kernel
def _fill_slots(fields: _Fields) -> None:
    for field in range(1, len(fields.sizes)):
        key = fields.keys, fields.starts[field], fields.sizes[field]
        fields.slots[_slot(fields, fields.parents[field], *key)] = field


@inline
def _note(traits: int, data: Array, start: int, end: int, cell: Any) -> int:
    """Describe a wanted value in `cell`. Returns 1; or 0 for no value, or -1 if not plain."""
    first = byte_at(data, start, end)
    nested = first in (OPEN_LIST, OPEN_OBJECT)
    if traits & _HAS_CHILDREN:
        inner = byte_at(data, start + 1, end) if first == QUOTE else first
        if inner in (OPEN_LIST, OPEN_OBJECT):
            return -1
    if first == ord("n") or (traits & _HAS_CHILDREN and first != QUOTE):
        return 0
    if first == OPEN_LIST and traits & _STRUCTURED:
        item = past_space(data, start + 1, end)
        after = past_text(data, item, end, False) if data[item] == QUOTE else -1
        if after >= 0 and past_space(data, after, end) == end - 1:  # a list of one is that one
            start, end, first = item, after, QUOTE
    if not is_utf8(data, start, end):
        return -1
    quotes, is_empty = int(first == QUOTE), nested and not traits & _STRUCTURED
    cell["start"], cell["size"] = start + quotes, 0 if is_empty else end - start - 2 * quotes
    cell["is_number"] = first == MINUS or ZERO <= first <= ZERO + 9
    return 1


@subroutine
def _scan_one(
    fields: _Fields, data: Array, at: int, end: int, seen_in: Array, cells: Array, count: int
) -> int:
    """Add a record's cells. Returns how many there then are, or -1 if it is not plain."""
    at = past_space(data, at, end)
    if byte_at(data, at, end) != OPEN_OBJECT:
        return -1
    parent, opens, at = 0, True, at + 1
    while True:
        at = past_space(data, at, end)
        if byte_at(data, at, end) == OPEN_OBJECT + TO_CLOSE:
            if not parent:
                return count if past_space(data, at + 1, end) == end else -1
            parent, opens, at = fields.parents[parent], False, at + 1
            continue
        if not (opens or byte_at(data, at, end) == COMMA):
            return -1
        key = past_space(data, at + (not opens), end)
        size, start = past_key(data, key, end)
        if start < 0:
            return -1
        field = fields.slots[_slot(fields, parent, data, key + 1, size)]
        if field and (seen_in[field] == end or fields.traits[field] & _SHUNNED):
            return -1
        seen_in[field], traits = end, fields.traits[field]
        opens = (
            field > 0 and traits & _HAS_CHILDREN > 0 and byte_at(data, start, end) == OPEN_OBJECT
        )
        if opens:
            parent, at = field, start + 1
            continue
        at = past_value(data, start, end, field > 0)
        noted = -1 if at < 0 else _note(traits, data, start, at, cells[count]) if field else 0
        if noted < 0:
            return -1
        cells[count]["field"], count = field, count + noted


@kernel
def _scan(
    fields: _Fields,
    data: Array,
    starts: Array,
    sizes: Array,
    seen_in: Array,
    cells: Array,
    plain: Array,
) -> int:
    """Returns how many cells it filled. `seen_in` says where each field's last record ended."""
    count, row = 0, 0
    for i in range(len(sizes)):
        after = _scan_one(fields, data, starts[i], starts[i] + sizes[i], seen_in, cells, count)
        if after >= 0:
            for cell in range(count, after):
                cells[cell]["row"] = row
            plain[i], count, row = True, after, row + 1
    return count
