"""Raw records to columns: JSON or msgpack objects, Snowplow's TSV, and access log lines.

Each function gives a Chunk whose places are indexes into the list that it was given.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.compiled import Array, kernel
from cordstream.profiles.columns import Chunk, Column, Sieve, distinct, flags, from_values
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_NESTING
from cordstream.schema.texts import Texts
from cordstream.wire.surrogates import decode_json

LOG_FIELDS = ("client", "login", "time", "method", "path", "status", "referrer", "agent")
SNOWPLOW_WIDTH = 131
SNOWPLOW_FIELDS = {
    "app_id": 0,
    "platform": 1,
    "collector_tstamp": 3,
    "dvce_created_tstamp": 4,
    "event": 5,
    "event_id": 6,
    "user_id": 12,
    "user_ipaddress": 13,
    "domain_userid": 15,
    "network_userid": 17,
    "page_url": 29,
    "page_title": 30,
    "page_urlhost": 33,
    "page_urlpath": 35,
    "se_category": 53,
    "se_action": 54,
    "se_label": 55,
    "se_property": 56,
    "se_value": 57,
    "unstruct_event": 58,
    "useragent": 77,
    "domain_sessionid": 123,
    "derived_tstamp": 124,
    "event_name": 126,
    "event_fingerprint": 129,
}

_LOG_TOKENS = {"client": 0, "login": 2, "time": 3, "status": 5, "referrer": 7, "agent": 8}
_REQUEST = 4
_SPACE, _QUOTE, _BACKSLASH, _OPEN, _CLOSE = b' "\\[]'
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError)


class ObjectFields:
    """Takes some paths out of objects, and builds nothing for the rest of each.

    >>> fields = ObjectFields({"url": ("page", "url")})
    >>> fields.decode([b'{"page": {"url": "/a"}}', b"{}"]).columns["url"].to_pylist()
    ['/a', None]
    """

    def __init__(
        self, paths: Mapping[str, Sequence[str]], structured: Collection[str] = ()
    ) -> None:
        """A list or an object is no value, but in the `structured` columns it becomes JSON."""
        self._structured = structured
        self._names: dict[tuple[str, ...], list[str]] = {}
        for name, path in paths.items():
            if len(path) > MAX_NESTING:
                raise InputError(f"a path is over {MAX_NESTING} fields deep")
            self._names.setdefault(tuple(path), []).append(name)
        self._empty: dict[tuple[str, ...], Any] = {}  # what stands for a missing object
        self._root = self._struct(())
        self._json = msgspec.json.Decoder(self._root)
        self._msgpack = msgspec.msgpack.Decoder(self._root)

    def decode(self, records: Sequence[bytes], msgpack: bool = False) -> Chunk:
        chunk = Chunk({}, np.arange(len(records)))
        try:
            objects = list(map(self._json.decode, records))
        except _UNDECODABLE:
            objects = self._decode_each(records, msgpack, chunk.rejections)
            chunk.places = np.delete(chunk.places, [place for place, _ in chunk.rejections])
        self._collect(objects, (), chunk.columns)
        return chunk

    def _decode_each(
        self, records: Sequence[bytes], msgpack: bool, rejections: list[Rejection]
    ) -> list[Any]:
        objects = []
        for place, record in enumerate(records):
            try:
                packed = msgpack and record[:1] >= b"\x80"  # a map; JSON starts in ASCII
                objects.append(
                    self._msgpack.decode(record) if packed else decode_json(self._json, record)
                )
            except _UNDECODABLE as error:
                rejections.append(Rejection(place, f"not a readable object: {error}"))
        return objects

    def _children(self, parent: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
        """Attribute names for the paths one step below `parent`."""
        below = (path[: len(parent) + 1] for path in self._names if path[: len(parent)] == parent)
        paths = dict.fromkeys(path for path in below if path != parent)
        return {f"f{at}": path for at, path in enumerate(paths)}

    def _struct(self, parent: tuple[str, ...]) -> Any:
        children, fields = self._children(parent), []
        for attribute, path in children.items():
            if path in self._names and self._children(path):
                raise InputError(f"{'.'.join(path)!r} cannot be both a value and an object")
            kind = Any if path in self._names else self._struct(path) | None
            fields.append((attribute, kind, None))
        keys = {attribute: path[-1] for attribute, path in children.items()}
        try:
            struct = msgspec.defstruct("Record", fields, rename=keys, gc=False)
        except ValueError:
            raise InputError("a key holds a quote, a backslash or a control character") from None
        self._empty[parent] = struct()
        return struct

    def _collect(
        self, objects: list[Any], parent: tuple[str, ...], columns: dict[str, Any]
    ) -> None:
        for attribute, path in self._children(parent).items():
            values = list(map(attrgetter(attribute), objects))
            if path in self._names:
                names = self._names[path]
                column = from_values(values, structured=names[0] in self._structured)
                columns.update(dict.fromkeys(names, column))
            elif any(values):
                empty = self._empty[path]
                self._collect([one or empty for one in values], path, columns)
            else:
                below = (self._names[leaf] for leaf in self._names if leaf[: len(path)] == path)
                columns.update(dict.fromkeys(chain(*below), pa.nulls(len(values), pa.string())))


def split_snowplow(lines: Sequence[bytes], names: Iterable[str]) -> Chunk:
    """Enriched events: tab-separated, with neither header nor quoting."""
    cells = pc.split_pattern(pa.array(lines, pa.binary()), b"\t")
    whole = flags(pc.equal(pc.list_value_length(cells), SNOWPLOW_WIDTH))
    reason = f"not the {SNOWPLOW_WIDTH} fields of a Snowplow enriched event"
    rejections = [Rejection(place, reason) for place in np.flatnonzero(~whole).tolist()]
    starts = cells.offsets.to_numpy()[:-1][whole]
    columns = {name: _decoded(cells.values.take(starts + SNOWPLOW_FIELDS[name])) for name in names}
    return Chunk(columns, np.flatnonzero(whole), rejections)


def split_log(lines: Sequence[bytes], names: Iterable[str]) -> Chunk:
    """Common and Combined Log Format. A virtual host before them and fields after are passed by."""
    text = Texts.of(lines)
    starts, sizes = np.zeros((2, max(_LOG_TOKENS.values()) + 2, len(lines)), np.int64)
    _tokenise(text.data, text.starts, text.sizes, starts, sizes)
    rows = np.arange(len(lines))
    before = np.append(text.data, np.uint8(0))[starts[_LOG_TOKENS["time"]] - 1]
    shift = (before != _OPEN).astype(np.int64)

    def token(at: int) -> Column:
        return _column(Texts(text.data, starts[at + shift, rows], sizes[at + shift, rows]))

    wanted = {"time", "status", *names}
    columns = {name: token(at) for name, at in _LOG_TOKENS.items() if name in wanted}
    stamps, which = distinct(columns["time"])
    columns["time"] = pc.strptime(stamps, "%d/%b/%Y:%H:%M:%S %z", "s", True).take(which)
    words = pc.split_pattern(
        pc.binary_join_element_wise(token(_REQUEST), "", " "), " ", max_splits=2
    )
    columns["method"], columns["path"] = pc.list_element(words, 0), pc.list_element(words, 1)
    chunk = Chunk(columns, rows)
    sieve = Sieve(chunk)
    status = flags(pc.ascii_is_decimal(columns["status"])) & (sizes[5 + shift, rows] == 3)
    sieve.reject(flags(columns["time"].is_null()) | ~status, "not Common or Combined Log Format")
    chunk.rejections = sieve.rejections
    return chunk.where(sieve.good)


def _column(texts: Texts) -> Column:
    bounds = np.concatenate([[0], np.cumsum(texts.sizes)]).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(texts.packed())]
    return _decoded(pa.Array.from_buffers(pa.binary(), len(texts), buffers))


def _decoded(cells: Column) -> Column:
    """Servers log whatever bytes a client sent. Those outside UTF-8 are escaped, as Apache does."""
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([cell.decode(errors="backslashreplace") for cell in cells.to_pylist()])


@kernel
def _tokenise(data: Array, lines: Array, lengths: Array, starts: Array, sizes: Array) -> None:
    """Each line's first tokens [token, line]: words, and text in quotes or square brackets."""
    for line in range(len(lines)):
        at, end = lines[line], lines[line] + lengths[line]
        for token in range(len(starts)):
            while at < end and data[at] == _SPACE:
                at += 1
            if at >= end:
                break
            stop = _QUOTE if data[at] == _QUOTE else _CLOSE if data[at] == _OPEN else _SPACE
            at += stop != _SPACE
            start = at
            while at < end and data[at] != stop:
                at += 2 if data[at] == _BACKSLASH else 1
            starts[token, line], sizes[token, line] = start, min(at, end) - start
            at += 1
