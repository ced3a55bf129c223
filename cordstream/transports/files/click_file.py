"""One file of click events, or one access log, as events."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace as changed

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from cordstream.profiles import marks
from cordstream.profiles.columns import Chunk, flags, texts, trimmed
from cordstream.profiles.events import EventReader, needs_time
from cordstream.profiles.fields import Fields
from cordstream.profiles.tally import Tally
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.events import Events
from cordstream.schema.texts import Texts
from cordstream.transports.files.source import Request
from cordstream.transports.files.table import Table
from cordstream.wire.records import split_log

_HEAD_BYTES = 2**20  # by which a file of events with no ids and no times is known again


class ClickFile:
    def __init__(self, request: Request, table: Table) -> None:
        self.table, self._now_ms = table, request.now_ms
        self.settings = settings = replace(
            request.events, preset=request.events.preset or table.preset
        )
        if (settings.preset == "log") != (table.preset == "log"):
            raise InputError("events.preset is `log` for access logs, and for nothing else")
        self.fields = Fields.choose(settings, table.names, table.is_open)
        if needs_time(settings) and "time" not in self.fields:
            raise InputError("decay and visits need each event's time; set events.time")
        self.reader = EventReader(settings, request.config.consent, self.fields)
        self._columns = {name: self._column(name) for name in self.reader.names}
        table.structured = [self._columns[name] or "" for name in self.fields.structured]
        self._tally, digest = Tally(), hashlib.blake2b(table.file.head(_HEAD_BYTES), digest_size=8)
        self._digest = np.frombuffer(digest.digest(), np.uint64)

    def _column(self, name: str) -> str | None:
        """None for a usual field that the table lacks."""
        table, roles = self.table, self.fields.roles
        if table.known.find(name) is None:
            named = [role for role in roles if name in self.fields.names(role)]
            no_logins = name == "user" and len(roles["user"]) > 1
            if no_logins or not any(getattr(self.settings, role, None) for role in named):
                return name if table.is_open else None
            if table.is_open and not any(len(roles[role]) == 1 for role in named):
                return name
        return table.column(name, "events")

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self.table.chunks([*dict.fromkeys(filter(None, self._columns.values()))]):
            chunk.columns = {
                name: chunk.columns[column] if column else pa.nulls(len(chunk), pa.string())
                for name, column in self._columns.items()
            }
            yield chunk

    def read(self, chunk: Chunk) -> tuple[Events, list[Rejection]]:
        """Views with no id get their number among the like ones of this file."""
        events, rejections = self.reader.read(chunk, None, self._now_ms)
        found = events.marks.copy()
        if (dated := marks.origins(found) == marks.UNNUMBERED).any():
            hashes = found[dated] & marks.HASH_BITS
            found[dated] = marks.marked(
                marks.mixed(hashes, self._tally.number(hashes)), marks.IN_FILE
            )
        if (bare := (found == 0) & (events.topics >= 0)).any():
            rows = marks.mixed(marks.mixed(self._digest, events.places[bare]), events.topics[bare])
            found[bare] = marks.marked(rows, marks.IN_FILE)
        return changed(events, marks=found), rejections

    def robots(self) -> Texts:
        """Where no user agent is logged, a robot shows itself by asking for robots.txt."""
        if self.settings.preset != "log" or self.settings.keep_robots:
            return Texts.empty(0)
        blocks = (block.data for block in self.table.file.blocks(lenient=True))
        lines = [
            line
            for data in blocks
            if b"/robots.txt" in data
            for line in data.split(b"\n")
            if b"/robots.txt" in line
        ]
        if not lines:
            return Texts.empty(0)
        chunk = split_log(lines, self.reader.names)
        asks = flags(pc.equal(chunk.columns["path"], "/robots.txt"))
        if "agent" in chunk.columns:
            asks &= flags(pc.less_equal(pc.binary_length(chunk.columns["agent"]), 1))
        return texts(trimmed(self.fields.read("user", chunk.where(asks))))
