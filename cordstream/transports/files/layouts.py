"""Opening a table, and telling what its rows are."""

from cordstream.profiles.settings import FileFormat
from cordstream.profiles.signals import signal_columns
from cordstream.profiles.words import column_for, fold
from cordstream.transports.files.clicks import ClickSource
from cordstream.transports.files.doubts import refuse_if_events
from cordstream.transports.files.field_map import preset_of
from cordstream.transports.files.long import LongSource, long_columns
from cordstream.transports.files.source import Request, Source
from cordstream.transports.files.table import Table
from cordstream.transports.files.tables import table_in
from cordstream.transports.files.wide import WideSource


def open_table(request: Request, kind: FileFormat) -> Source:
    table = table_in(request.file, request.config.input, kind)
    layout = table.settings.layout or _layout(request, table)
    if layout == "wide" and not (
        table.settings.layout or table.settings.id is not None or request.schema
    ):
        refuse_if_events(table)
    if layout == "events":
        return ClickSource(request, table)
    return LongSource(request, table) if layout == "long" else WideSource(request, table)


def _layout(request: Request, table: Table) -> str:
    if table.preset:
        return "events"
    if table.settings.topic or table.settings.level:
        return "long"
    topics = request.schema.names if request.schema else []
    ticks = table.settings.ticks or {}
    present = sum(table.known.find(ticks.get(name, name)) is not None for name in topics)
    if topics and present == len(topics):
        return "wide"
    if request.config.events or preset_of(table, request.events):
        return "events"
    user, topic, level = long_columns(table).values()
    url, time = column_for("url", table.names), column_for("time", table.names)
    if 2 * present > len(topics) or not user or not (topic or url):
        return "wide"
    names = {*table.names} - {*signal_columns(table.sample, table.names).names()}
    # Clicks repeat a user's topic, and a long table does not.
    if topic and level and not url and (table.is_key(user, topic) or _is_level(level, time)):
        long = len(names) == 3 and column_for("level", [level])
        return "long" if long or not table.is_key(user) else "wide"
    # A survey may have a column named "category", but it has one row for each user.
    ids = {column_for(role, table.names) for role in ("id", "device", "agent")}
    all_have_roles = names <= {user, topic, url, time, *ids}
    return "events" if all_have_roles or (url and time) or not table.is_key(user) else "wide"


def _is_level(name: str, time: str | None) -> bool:
    return column_for("level", [name]) is not None and (time is None or fold(name) == "level")
