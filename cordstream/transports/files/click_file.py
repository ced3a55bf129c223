"""One file of click events, or one access log, as events."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace as changed

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from cordstream.profiles import marks, pages
from cordstream.profiles.columns import Chunk, flags, texts, trimmed
from cordstream.profiles.events import EventReader, needs_time
from cordstream.profiles.fields import Fields
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.tally import Tally
from cordstream.profiles.words import column_for, listed
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.events import Events
from cordstream.schema.texts import Texts
from cordstream.transports.files.field_map import FieldMap, preset_of
from cordstream.transports.files.lines import W3cTable
from cordstream.transports.files.source import Request
from cordstream.transports.files.table import Table

_HEAD_BYTES = 2**20  # by which a file of events with no ids and no times is known again


class ClickFile:
    def __init__(self, request: Request, table: Table) -> None:
        self.table, self._now_ms, consent = table, request.now_ms, request.config.consent
        self.settings = _completed(request, table)
        self.fields = Fields.choose(self.settings, table.names, table.is_open, consent.categories)
        self.map = FieldMap(table, self.fields, self.settings)
        if needs_time(self.settings) and not self.has("time"):
            raise InputError("decay and visits need each event's time; set events.time")
        if self.settings.preset and not self.has("user"):
            expected = listed(self.fields.roles.get("user", ()))
            raise InputError(f"the preset finds none of {expected}; set events.user, or another")
        self.reader = EventReader(self.settings, consent, self.fields)
        self._tally, digest = Tally(), hashlib.blake2b(table.file.head(_HEAD_BYTES), digest_size=8)
        self._digest, self._rows = np.frombuffer(digest.digest(), np.uint64), 0

    def has(self, role: str) -> bool:
        return any(map(self.map.has, self.fields.roles.get(role, ())))

    def chunks(self) -> Iterator[Chunk]:
        self._rows = 0
        return self.map.chunks()

    def read(self, chunk: Chunk) -> tuple[Events, list[Rejection]]:
        """The events' places are rows of the chunk, since several may be on one line.

        Views with no id get their number among the like ones of this file.
        """
        rows = Chunk(chunk.columns, np.arange(len(chunk)), [], chunk.ignored)
        events, rejected = self.reader.read(rows, None, self._now_ms)
        rejections = chunk.rejections + Chunk({}, rows.places, rejected).at(chunk.places).rejections
        before, self._rows = self._rows, self._rows + len(chunk)
        found = events.marks.copy()
        if (dated := marks.origins(found) == marks.UNNUMBERED).any():
            hashes = found[dated] & marks.HASH_BITS
            found[dated] = marks.marked(
                marks.mixed(hashes, self._tally.number(hashes)), marks.IN_FILE
            )
        if (bare := (found == 0) & (events.topics >= 0)).any():
            hashes = marks.mixed(self._digest, before + events.places[bare])
            found[bare] = marks.marked(marks.mixed(hashes, events.topics[bare]), marks.IN_FILE)
        return changed(events, marks=found), rejections

    def robots(self) -> Texts:
        """Where no user agent is logged, a robot shows itself by asking for robots.txt."""
        if self.settings.preset != "log" or self.settings.keep_robots:
            return Texts.empty(0)
        found = [Texts.empty(0)]
        for chunk in self.map.chunks(holding=b"/robots.txt"):
            paths = pages.paths(pages.addresses(self.fields.read("url", chunk)))
            asks = flags(pc.equal(paths, "/robots.txt"))
            if "agent" in self.fields:
                asks &= texts(trimmed(self.fields.read("agent", chunk))).sizes <= 1
            found.append(texts(trimmed(self.fields.read("user", chunk.where(asks)))).compact())
        return Texts.concatenate(found)


def _completed(request: Request, table: Table) -> EventSettings:
    """The settings, with what the file shows and a stream would have to be told."""
    settings = request.events
    settings = replace(settings, preset=settings.preset or preset_of(table, settings))
    if table.preset == "log" and settings.preset != "log":
        raise InputError("an access log needs `log` as events.preset")
    if isinstance(table, W3cTable):
        settings = replace(settings, log_fields=" ".join(table.names))
    if table.holds_changes and not settings.preset and settings.id is None:
        keys = column_for("id", table.names) or table.find("id")
        settings = replace(settings, id=keys if keys != column_for("user", table.names) else None)
    if settings.preset in ("ga4", "snowplow") and not (settings.type or settings.types):
        kinds = table.find("event") or table.find("event_name")  # a query may have left them out
        settings = settings if kinds or table.preset else replace(settings, type="")
    return settings
