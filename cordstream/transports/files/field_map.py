"""Where in a table the fields of its events are: in columns, or inside cells that hold JSON."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from cordstream.profiles.columns import Chunk, Column, as_text, distinct
from cordstream.profiles.fields import ROLES, Fields
from cordstream.profiles.presets import presets_for
from cordstream.profiles.settings import EventSettings, PresetName
from cordstream.profiles.words import column_for, squeeze
from cordstream.transports.files.table import Table
from cordstream.wire.objects import ObjectFields


def preset_of(table: Table, settings: EventSettings) -> PresetName | None:
    """The preset that the format or the columns show. A log's clients yield to real user ids."""
    if table.preset:
        return table.preset
    squeezed = set(map(squeeze, table.names))
    preset = next(iter(presets_for(lambda name: squeeze(name) in squeezed)), None)
    if preset == "log" and (settings.user or _has_user_ids(table)):
        return None
    return preset


def _has_user_ids(table: Table) -> bool:
    names = [name for name in table.names if squeeze(name) not in ("client", "id")]
    if not (user := column_for("user", names)):
        return False
    cells = table.sample.columns[user][:1000].to_pylist()
    return 2 * sum(cell not in (None, "", "-") for cell in cells) > len(cells)


class FieldMap:
    def __init__(self, table: Table, fields: Fields, settings: EventSettings) -> None:
        self._table, self._fields = table, fields
        self._squeezed = {squeeze(name): name for name in reversed(table.names)}
        self._preset_names = {name for one in fields.spellings for name in fields.sources(one)}
        self._columns: dict[str, str] = {}  # by field
        inside: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name in fields.names():
            outer, _, inner = name.partition(".")
            if column := self._find(name):
                self._columns[name] = column
            elif table.is_open:
                self._columns[name] = name
            elif inner and (column := table.find(outer)):
                inside[column][name] = f"cell.{inner}"
        structured = set(fields.structured)
        self._inside = {
            column: (paths, ObjectFields(paths.values(), [paths[n] for n in structured & {*paths}]))
            for column, paths in inside.items()
        }
        self._structured = [self._columns.get(name, "") for name in structured] + [*inside]
        self._require_what_is_configured(settings)

    def _find(self, name: str) -> str | None:
        """A preset's field is found however a warehouse has spelled it."""
        loose = name in self._preset_names or name in self._fields.implied
        return self._table.find(name) or (self._squeezed.get(squeeze(name)) if loose else None)

    def has(self, one: str) -> bool:
        """Whether the first rows can have this field, or one of this template's."""
        names = self._fields.sources(one)
        return any(self._find(n) or self._table.find(n.partition(".")[0]) for n in names)

    def _require_what_is_configured(self, settings: EventSettings) -> None:
        for role in ROLES:
            ones = self._fields.roles[role] if getattr(settings, role) else ()
            if self._table.is_open and len(ones) > 1:  # each may turn up later
                continue
            for one in ones:
                no_logins = one == "user" and len(ones) > 1
                for name in () if no_logins else self._fields.named(one):
                    if not self.has(name):
                        self._table.column(name, "events")  # raises, and suggests another

    def chunks(self, holding: bytes = b"") -> Iterator[Chunk]:
        """With a column for each field that the table has."""
        self._table.structured = self._structured
        wanted = [*dict.fromkeys([*self._columns.values(), *self._inside])]
        for chunk in self._table.chunks_holding(holding, wanted):
            columns = {name: chunk.columns[column] for name, column in self._columns.items()}
            for column, (paths, reader) in self._inside.items():
                columns |= _dug(chunk.columns[column], paths, reader)
            chunk.columns = columns
            yield chunk


def _dug(column: Column, paths: dict[str, str], reader: ObjectFields) -> dict[str, Column]:
    cells, which = distinct(column)
    encode = msgspec.msgpack.Encoder().encode
    found = reader.decode([encode({"cell": cell}) for cell in as_text(cells).to_pylist()])
    return {name: found.get(path).take(which) for name, path in paths.items()}
