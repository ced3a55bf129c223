"""Formats with a record on each line and no header: JSON lines, access logs, Snowplow's TSV."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from cordstream.profiles.columns import Chunk
from cordstream.profiles.settings import InputSettings
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_NESTING
from cordstream.transports.files.streams import Input
from cordstream.transports.files.table import Table, check_width
from cordstream.wire import records


class LogTable(Table):
    preset = "log"
    names = [*records.LOG_FIELDS]  # noqa: RUF012

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return _chunks(self.file, partial(records.split_log, names=names))


class SnowplowTable(Table):
    preset = "snowplow"
    names = [*records.SNOWPLOW_FIELDS]  # noqa: RUF012

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return _chunks(self.file, partial(records.split_snowplow, names=names))


class JsonTable(Table):
    """Its columns are the paths in the first objects, and any other that a config names."""

    is_open = True

    def __init__(self, file: Input, settings: InputSettings) -> None:
        super().__init__(file, settings)
        found: dict[tuple[str, ...], None] = {}
        for record in file.first_objects():
            found.update(dict.fromkeys(_paths(record, ())))
            check_width(len(found))
        if not found:
            raise InputError("none of the first lines is a JSON object with a value")
        parents = {path[:depth] for path in found for depth in range(len(path))}
        self._paths = {".".join(path): path for path in found if path not in parents}
        self.names = list(self._paths)
        if "type" in self.names and {"anonymousId", "messageId"} & {*self.names}:
            self.preset = "segment"

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        paths = {name: self._paths.get(name, name.split(".")) for name in names}
        return _chunks(self.file, records.ObjectFields(paths, self.structured).decode)


def _paths(record: dict[str, Any], parent: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for key, value in record.items():
        if not key.isprintable() or '"' in key or "\\" in key:
            continue  # msgspec cannot name such a field
        if isinstance(value, dict) and len(parent) + 1 < MAX_NESTING:
            yield from _paths(value, (*parent, key))
        else:
            yield (*parent, key)


def _chunks(file: Input, decode: Callable[[list[bytes]], Chunk]) -> Iterator[Chunk]:
    for lines, numbers in file.lines():
        chunk = decode(lines)
        rejections = [Rejection(int(numbers[at]), why) for at, why in chunk.rejections]
        yield Chunk(chunk.columns, numbers[chunk.places], rejections)
