"""JSON or msgpack objects to columns, with nothing built for the fields that are not wanted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, countOf
from typing import Any

import msgspec
import numpy as np

from cordstream.profiles.columns import Chunk, Column, first_filled, from_values
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_NESTING
from cordstream.wire.envelopes import ENVELOPE_KEYS, UNDECODABLE, is_packed, opened
from cordstream.wire.json_scanner import JsonScanner, Path
from cordstream.wire.surrogates import decode_json

_PROBED = 50  # objects, from which it is guessed which fields none has


class _Value(msgspec.Struct, gc=False):
    string_value: Any = None
    int_value: Any = None
    double_value: Any = None


class _Pair(msgspec.Struct, gc=False):
    """An item of a list that stands for an object, as GA4's `event_params` does."""

    key: Any = None
    value: _Value | str | float | bool | None = None

    def plain(self) -> Any:
        if not isinstance(value := self.value, _Value):
            return value
        return value.string_value or value.int_value or value.double_value


class ObjectFields:
    """A dotted name is a path into objects, or else a key with dots in it.

    An object on the way may also come as JSON text, or as a list of keys and values.

    >>> records = [b'{"page": {"url": "/a"}}', b'{"page": [{"key": "url", "value": "/b"}]}', b"{}"]
    >>> ObjectFields(["page.url"]).decode(records).columns["page.url"].to_pylist()
    ['/a', '/b', None]
    """

    def __init__(
        self, names: Iterable[str], structured: Collection[str] = (), known: Mapping[str, Path] = {}
    ) -> None:
        """A list or an object is no value, but in the `structured` columns it becomes JSON.

        `known` gives the path of a name that could be split in several ways.
        """
        self._structured = structured
        self._names: defaultdict[Path, list[str]] = defaultdict(list)
        for name in names:
            for path in dict.fromkeys((known.get(name, (name,)), (*name.split("."),), (name,))):
                if len(path) > MAX_NESTING:
                    raise InputError(f"a path is over {MAX_NESTING} fields deep")
                self._names[path].append(name)
        # A config that names a field inside an envelope wants to open that itself.
        self._opens = not any(path[0] in ENVELOPE_KEYS for path in self._names)
        self._children: dict[Path, dict[str, Path]] = {}
        self._structs: dict[Path, Any] = {}
        root = self._struct(())
        self._json, self._msgpack = msgspec.json.Decoder(root), msgspec.msgpack.Decoder(root)
        self._scanner = JsonScanner(
            [*self._descendants(())],
            {path for path, names in self._names.items() if names[0] in structured},
            ENVELOPE_KEYS if self._opens else (),
        )

    def decode(self, records: Sequence[bytes]) -> Chunk:
        """Places are indexes into `records`. The events of a batch share its place.

        A field that no object has may be left out.
        """
        scanned, plain = self._scanner.scan(records)
        usual = Chunk(self._by_name(scanned), np.flatnonzero(plain))
        if not len(others := np.flatnonzero(~plain)):
            return usual
        return usual.interleaved(self._decode([records[at] for at in others.tolist()]).at(others))

    def _by_name(self, columns: Mapping[Path, Column]) -> dict[str, Column]:
        found: defaultdict[str, list[Column]] = defaultdict(list)
        for path, column in columns.items():
            for name in self._names.get(path, ()):
                found[name].append(column)
        return {name: first_filled(columns) for name, columns in found.items()}

    def _descendants(self, parent: Path) -> Iterator[Path]:
        for path in self._children.get(parent, {}).values():
            yield path
            yield from self._descendants(path)

    def _decode(self, records: Sequence[bytes]) -> Chunk:
        objects, chunk = self._objects(records, np.arange(len(records)))
        if self._opens and any(any(map(attrgetter(key), objects)) for key in ENVELOPE_KEYS):
            inner = list(map(opened, records))
            places = np.repeat(np.arange(len(records)), list(map(len, inner)))
            objects, chunk = self._objects([one for some in inner for one in some], places)
            chunk.ignored = inner.count([])
        chunk.columns = self._by_name(dict(self._columns(objects, ())))
        return chunk

    def _objects(self, records: Sequence[bytes], places: Any) -> tuple[list[Any], Chunk]:
        try:
            decoder = self._msgpack if records and is_packed(records[0]) else self._json
            return list(map(decoder.decode, records)), Chunk({}, places)
        except UNDECODABLE:
            objects, rejections, sound = [], [], np.ones(len(records), bool)
        for at, record in enumerate(records):
            try:
                packed = is_packed(record)
                objects.append(
                    self._msgpack.decode(record) if packed else decode_json(self._json, record)
                )
            except UNDECODABLE as error:
                sound[at] = False
                rejections.append(Rejection(int(places[at]), f"not a readable object: {error}"))
        return objects, Chunk({}, places[sound], rejections)

    def _struct(self, parent: Path) -> Any:
        below = (path[: len(parent) + 1] for path in self._names if path[: len(parent)] == parent)
        paths = dict.fromkeys(path for path in below if path != parent)
        self._children[parent] = children = {f"f{at}": path for at, path in enumerate(paths)}
        fields: list[Any] = []
        for attribute, path in children.items():
            kind: Any = Any
            if any(other[: len(path)] == path != other for other in self._names):
                kind = self._struct(path) | list[_Pair | str | float] | str | float | bool | None
            fields.append((attribute, kind, None))
        if not parent and self._opens:
            fields += [(key, msgspec.Raw, msgspec.Raw()) for key in ENVELOPE_KEYS]
        keys = {attribute: path[-1] for attribute, path in children.items()}
        try:
            self._structs[parent] = msgspec.defstruct("Record", fields, rename=keys, gc=False)
        except ValueError:
            raise InputError("a key holds a quote, a backslash or a control character") from None
        return self._structs[parent]

    def _columns(self, objects: list[Any], parent: Path) -> Iterator[tuple[Path, Column]]:
        for attribute, path in self._present(objects, self._children[parent]).items():
            values, struct = list(map(attrgetter(attribute), objects)), self._structs.get(path)
            if path in self._names:
                own = [one if type(one) is str else None for one in values] if struct else values
                yield path, from_values(own, structured=self._names[path][0] in self._structured)
            if struct:
                if set(map(type, values)) != {struct}:
                    values = self._as_structs(values, struct)
                yield from self._columns(values, path)

    @staticmethod
    def _present(objects: list[Any], children: dict[str, Path]) -> dict[str, Path]:
        """Most spellings of a preset's fields are not in use, and one pass can rule them out."""
        head = objects[:_PROBED]
        unused = [a for a in children if all(getattr(one, a) is None for one in head)]
        nothing = (None,) * len(unused) if len(unused) > 1 else None
        if unused and countOf(map(attrgetter(*unused), objects), nothing) == len(objects):
            return {
                attribute: children[attribute] for attribute in children if attribute not in unused
            }
        return children

    @staticmethod
    def _as_structs(values: list[Any], struct: Any) -> list[Any]:
        empty, decoder = struct(), msgspec.json.Decoder(struct)
        wanted = set(struct.__struct_encode_fields__)

        def convert(value: Any) -> Any:
            try:
                if type(value) is list:
                    pairs = (one for one in value if type(one) is _Pair and one.key in wanted)
                    return msgspec.convert({pair.key: pair.plain() for pair in pairs}, struct)
                if type(value) is str and value[:1] == "[":
                    return convert(msgspec.json.decode(value, type=list[_Pair]))
                if type(value) is str and value[:1] == "{":
                    return decode_json(decoder, value.encode())
            except UNDECODABLE:
                pass
            return empty

        return [one if type(one) is struct else convert(one) if one else empty for one in values]
