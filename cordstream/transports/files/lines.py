"""Formats with a record on each line and no header row: JSON lines, logs and Snowplow's TSV."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk
from cordstream.profiles.settings import InputSettings
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_NESTING
from cordstream.transports.files.streams import Input
from cordstream.transports.files.table import Table, check_width
from cordstream.wire import log_lines
from cordstream.wire.json_scanner import Path
from cordstream.wire.objects import ObjectFields


class LineTable(Table):
    @abstractmethod
    def _splitter(self, names: Sequence[str]) -> Callable[[list[bytes]], Chunk]:
        """A function that is given the file's lines in order."""

    def _runs(self) -> Iterator[tuple[list[bytes], Array]]:
        return self.file.lines()

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return self.chunks_holding(b"", names)

    def chunks_holding(self, text: bytes, names: Sequence[str]) -> Iterator[Chunk]:
        split = self._splitter(names)
        for lines, numbers in self._runs():
            if text:
                kept = np.array([text in line or line[:1] == b"#" for line in lines])
                lines, numbers = list(compress(lines, kept)), numbers[kept]
            if lines:
                chunk = split(lines).at(numbers)
                chunk.columns = dict.fromkeys(names, pa.nulls(len(chunk), "utf8")) | chunk.columns
                yield chunk


class LogTable(LineTable):
    preset = "log"
    names = [*log_lines.LOG_FIELDS]  # noqa: RUF012

    def _splitter(self, names: Sequence[str]) -> Callable[[list[bytes]], Chunk]:
        return partial(log_lines.split_log, names=names)


class SnowplowTable(LineTable):
    preset = "snowplow"
    names = [*log_lines.SNOWPLOW_FIELDS]  # noqa: RUF012

    def _splitter(self, names: Sequence[str]) -> Callable[[list[bytes]], Chunk]:
        return partial(log_lines.split_snowplow, names=names)


class W3cTable(LineTable):
    """A server writes a new `#Fields` line whenever it starts, and the fields may then change."""

    preset, is_open = "log", True

    def __init__(self, file: Input, settings: InputSettings) -> None:
        super().__init__(file, settings)
        if not (names := next(filter(None, (_fields(run[0]) for run, _ in self._runs())), None)):
            raise InputError("no `#Fields` line names the columns")
        self.names = names

    def _runs(self) -> Iterator[tuple[list[bytes], Array]]:
        """A line that starts with `#` is the first of its run."""
        for lines, numbers in self.file.lines():
            starts = (at for at, line in enumerate(lines) if line[:1] == b"#" or not at)
            for start, end in pairwise([*starts, len(lines)]):
                yield lines[start:end], numbers[start:end]

    def _splitter(self, names: Sequence[str]) -> Callable[[list[bytes]], Chunk]:
        fields = self.names

        def split(lines: list[bytes]) -> Chunk:
            nonlocal fields
            fields = _fields(lines[0]) or fields
            return log_lines.split_w3c(lines, fields, names)

        return split


def _fields(line: bytes) -> list[str] | None:
    check_width(len(fields := log_lines.w3c_fields(line.decode(errors="replace")) or []))
    return fields or None


class JsonTable(LineTable):
    """Its columns are the paths in the first objects, and any other that a config names."""

    is_open = True

    def __init__(self, file: Input, settings: InputSettings) -> None:
        super().__init__(file, settings)
        self._paths = _leaves(file.first_objects())
        self._outer = _leaves(file.first_objects(opening=False))
        if not self._paths:
            raise InputError("none of the first lines is a JSON object with a value")
        self.names, envelope = list(self._paths), self._outer.keys() - self._paths
        self.holds_changes = bool(envelope & {"op", "payload.op"})

    def find(self, name: str) -> str | None:
        return super().find(name) or (name if name in self._outer else None)

    def _splitter(self, names: Sequence[str]) -> Callable[[list[bytes]], Chunk]:
        return ObjectFields(names, self.structured, self._outer | self._paths).decode


def _leaves(records: Iterator[dict[str, Any]]) -> dict[str, Path]:
    found: dict[Path, None] = {}
    for record in records:
        found.update(dict.fromkeys(_paths(record, ())))
        check_width(len(found))
    parents = {path[:depth] for path in found for depth in range(len(path))}
    return {".".join(path): path for path in found if path not in parents}


def _paths(record: dict[str, Any], parent: Path) -> Iterator[Path]:
    for key, value in record.items():
        if not key.isprintable() or '"' in key or "\\" in key:
            continue  # msgspec cannot name such a field
        if isinstance(value, dict) and len(parent) + 1 < MAX_NESTING:
            yield from _paths(value, (*parent, key))
        else:
            yield (*parent, key)
