"""The config that `init` prints."""

import secrets
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from cordstream.config import Config
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.toml import assignment, inline
from cordstream.schema.errors import shorten
from cordstream.schema.topics import Schema
from cordstream.schema.units import Secret
from cordstream.transports.files.source import Source

_WIDTH = 100
_EVENT_HINTS = {
    "edges": "edges = [1, 2, 4, 8]  # the views at which each level above the lowest starts",
    "max_views": "max_views = 32  # a heavier reader's counts are scaled down to this total",
    "half_life": 'half_life = "14d"  # older views count for less',
    "id": 'id = "event_id"  # with it, a repeated event counts once',
    "rules": 'rules = { "/sport/*" = "sports" }  # topics by URL',
}
_LOG_HINTS = {
    "per_visit": "per_visit = true  # each visit is a user",
    "max_visit": 'max_visit = "2h"',
    "min_visit_views": "min_visit_views = 3",
    "min_page_views": "min_page_views = 6",
}


def config_text(source: Source, config: Config) -> str:
    """What was inferred from `source`, under what `config` had set for reading it."""
    lines = [f"# Inferred from {shorten(source.name, 80)}. Check it before you rely on it."]
    for note in source.notes:
        lines += textwrap.wrap(note, _WIDTH, initial_indent="# - ", subsequent_indent="#   ")
    lines += ["", "[schema]", *_schema(source.schema, source.findings.remarks)]
    if keys := _changed(config.input) | source.findings.input:
        lines += ["", "[input]", *(assignment(*item) for item in keys.items())]
    if source.findings.events is not None:
        lines += ["", "[events]", *_events(source, config.events or EventSettings())]
    lines += ["", "[model]", 'segments = "auto"  # or a number']
    if source.counts_clicks:
        lines.append('weighting = "balanced"  # a small topic counts as much as a large one')
    return "\n".join([*lines, ""])


def _schema(schema: Schema, remarks: dict[str, str]) -> Iterator[str]:
    scales = Counter(topic.levels for topic in schema.topics if topic.ordered)
    shared = max(scales, key=scales.__getitem__, default=None)
    if shared:
        yield f"{assignment('levels', shared)}  # lowest first"
    if any(topic.numeric for topic in schema.topics):
        yield "# Numbers are taken in order. Where they are only codes, set `ordered = false`."
    yield "topics = ["
    for topic in schema.topics:
        if topic.name in remarks:
            yield f"    # {remarks[topic.name]}"
        if topic.ordered and topic.levels == shared:
            yield f"    {inline(topic.name)},"
        else:
            order = {} if topic.ordered else {"ordered": False}
            yield f"    {inline({'name': topic.name, 'levels': topic.levels, **order})},"
    yield "]"


def _events(source: Source, settings: EventSettings) -> Iterator[str]:
    keys = _changed(settings) | (source.findings.events or {})
    keys.pop("quantiles", None)  # the findings hold the edges that they gave
    yield from (assignment(*item) for item in keys.items())
    if settings.key:
        yield "# key = ...  # copy the one in use: with another, every user gets a new id"
    elif source.numbered:
        yield "# Ids are hashed with this key. Keep it secret; with another, every user is new."
        yield assignment("key", secrets.token_hex(24))
    hints = _EVENT_HINTS | (_LOG_HINTS if keys.get("preset") == "log" else {})
    for key, hint in hints.items():
        if key not in keys and not (key == "id" and "preset" in keys):
            yield f"# {hint}"


def _changed(section: msgspec.Struct) -> dict[str, Any]:
    """The keys that differ from their defaults, secrets apart."""
    defaults = msgspec.structs.asdict(type(section)())
    return {
        key: value
        for key, value in msgspec.structs.asdict(section).items()
        if value != defaults[key] and not isinstance(value, Secret)
    }
