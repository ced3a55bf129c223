"""Each row's consent, from our own fields and from those of its preset."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk, distinct, mapped
from cordstream.profiles.consent import GIVEN, NO_SIGNAL, REFUSED, text_signal
from cordstream.profiles.fields import Fields
from cordstream.profiles.words import fold

_EMPTY = ("null", "\\n")  # as warehouses spell a missing value
_SIGNAL = re.compile(r"true|false|[01]|[bc][\w-]{35}.*")  # the last is how a TCF string begins


def signal_columns(sample: Chunk, names: Iterable[str]) -> Fields:
    """A table's columns `consent` and `gpc`, unless they are questions with answers in words."""
    roles = {
        fold(name): (name,)
        for name in names
        if fold(name) in ("consent", "gpc")
        if not (
            cells := {*map(fold, distinct(sample.columns[name])[0].to_pylist())} - {"", *_EMPTY}
        )
        or any(map(_SIGNAL.fullmatch, cells))
    }
    return Fields({**roles}, None)


def read_signals(fields: Fields, chunk: Chunk, categories: Collection[str]) -> Array:
    """The greatest of each row's signals. `categories` are the site's names for advertising."""
    signals, wanted = np.zeros(len(chunk), np.uint8), set(map(fold, categories))
    readers: dict[str, Callable[[str], int]] = {
        "consent": partial(_own, False),
        "gpc": partial(_own, True),
        "segment_consent": partial(_from_json, _segment, wanted),
        "rudderstack_consent": partial(_from_json, _rudderstack, wanted),
        "snowplow_consent": partial(_snowplow, wanted),
    }
    for role in readers.keys() & fields.roles.keys():
        if (column := fields.read(role, chunk)).null_count < len(column):
            signals = np.maximum(signals, mapped(column, readers[role], np.uint8))
    return signals


def _own(is_gpc: bool, cell: str) -> int:
    text = b"" if cell.lower() in _EMPTY else cell.strip().encode()
    return text_signal(is_gpc, np.frombuffer(text, np.uint8), 0, len(text))


def _from_json(read: Callable[[str, set[str]], int], categories: set[str], cell: str) -> int:
    try:
        return read(cell, categories) if cell else NO_SIGNAL
    except msgspec.DecodeError:
        return REFUSED


class _Segment(msgspec.Struct, rename="camel"):
    category_preferences: dict[str, object] | None = None


def _segment(cell: str, categories: set[str]) -> int:
    chosen = msgspec.json.decode(cell, type=_Segment).category_preferences or {}
    answers = [answer is True for name, answer in chosen.items() if fold(name) in categories]
    return NO_SIGNAL if not answers else GIVEN if all(answers) else REFUSED


class _RudderStack(msgspec.Struct, rename="camel"):
    allowed_consent_ids: list[str] | dict[str, object] | None = None
    denied_consent_ids: list[str] | None = None


def _rudderstack(cell: str, categories: set[str]) -> int:
    chosen = msgspec.json.decode(cell, type=_RudderStack)
    if categories.intersection(map(fold, chosen.denied_consent_ids or ())):
        return REFUSED
    allowed = categories.intersection(map(fold, chosen.allowed_consent_ids or ()))
    return GIVEN if allowed else NO_SIGNAL


class _Preferences(msgspec.Struct, rename="camel"):
    event_type: str
    consent_scopes: list[str] = []


class _Described(msgspec.Struct):
    data: msgspec.Raw


def _snowplow(categories: set[str], cell: str) -> int:
    """`cell` is a self-describing event of any kind."""
    if "com.snowplowanalytics.snowplow/consent_withdrawn/" in cell:
        return REFUSED
    if "com.snowplowanalytics.snowplow/consent_preferences/" in cell:
        return _from_json(_snowplow_preferences, categories, cell)
    return NO_SIGNAL


def _snowplow_preferences(cell: str, categories: set[str]) -> int:
    inner = msgspec.json.decode(msgspec.json.decode(cell, type=_Described).data, type=_Described)
    chosen = msgspec.json.decode(inner.data, type=_Preferences)
    if chosen.event_type in ("deny_all", "withdrawn", "expired"):
        return REFUSED
    if chosen.event_type == "allow_selected":
        return GIVEN if categories.intersection(map(fold, chosen.consent_scopes)) else REFUSED
    return GIVEN if chosen.event_type == "allow_all" else NO_SIGNAL
