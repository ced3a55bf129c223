"""Users set aside by shard, until a whole file has been read."""

import os
import tempfile
from collections import defaultdict
from pathlib import Path

from cordstream.records.packing import Row
from cordstream.records.users import Layout, Users

_IN_MEMORY_BYTES = 128 * 2**20


class Spool:
    """What does not fit in memory waits in a nameless file in the state folder."""

    def __init__(self, folder: Path, layout: Layout) -> None:
        self._layout, self._file = layout, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._parts: defaultdict[int, list[list[memoryview | range]]] = defaultdict(list)
        self._room = _IN_MEMORY_BYTES

    def put(self, shard: int, row: Row) -> None:
        self._parts[shard].append([self._keep(data) for data in row])

    def take(self, shard: int) -> Users:
        """All that was put for a shard, in order."""
        parts = [[self._fetch(kept) for kept in part] for part in self._parts.pop(shard, [])]
        records, texts = ([part[column] for part in parts] for column in (0, 1))
        return self._layout.unpack(self._layout.read(records, texts))

    def close(self) -> None:
        self._file.close()

    def _keep(self, data: memoryview) -> memoryview | range:
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        start = self._file.tell()
        return range(start, start + self._file.write(data))

    def _fetch(self, kept: memoryview | range) -> memoryview | bytes:
        if isinstance(kept, memoryview):
            self._room += len(kept)
            return kept
        self._file.flush()
        return os.pread(self._file.fileno(), len(kept), kept.start)
