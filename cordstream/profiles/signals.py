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
from cordstream.profiles.presets import flattened
from cordstream.profiles.words import fold

_EMPTY = ("null", "\\n")  # as warehouses spell a missing value
_GA4 = {"yes": GIVEN, "true": GIVEN, "no": REFUSED, "false": REFUSED}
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
    return Fields({**roles})


def read_signals(fields: Fields, chunk: Chunk, categories: Collection[str]) -> Array:
    """The greatest of each row's signals. `categories` are the site's names for advertising."""
    signals, wanted = np.zeros(len(chunk), np.uint8), set(map(fold, categories))
    readers: dict[str, Callable[[str], int]] = {
        "consent": partial(_own, False),
        "gpc": partial(_own, True),
        "segment_consent": partial(_from_json, _segment, wanted),
        "category_consent": partial(_own, False),
        "denied": partial(_if_listed, REFUSED, wanted),
        "allowed": partial(_if_listed, GIVEN, wanted),
        "snowplow_consent": partial(_snowplow, wanted),
        "snowplow_preferences": partial(_from_json, _snowplow_preferences, wanted),
        "ga4_consent": lambda cell: _GA4.get(fold(cell), NO_SIGNAL),
    }
    for role in readers.keys() & fields.roles.keys():
        for column in fields.alternatives(role, chunk):
            if column.null_count < len(column):
                signals = np.maximum(signals, mapped(column, readers[role], np.uint8))
    return signals


def _own(is_gpc: bool, cell: str) -> int:
    text = b"" if cell.lower() in _EMPTY else cell.strip().encode()
    return text_signal(is_gpc, np.frombuffer(text, np.uint8), 0, len(text))


def _from_json(read: Callable[[str, set[str]], int], categories: set[str], cell: str) -> int:
    try:
        return read(cell, categories) if cell.strip().lower() not in ("", *_EMPTY) else NO_SIGNAL
    except msgspec.DecodeError:
        return REFUSED


class _Segment(msgspec.Struct, rename="camel"):
    category_preferences: dict[str, object] | None = None


def _segment(cell: str, categories: set[str]) -> int:
    chosen = msgspec.json.decode(cell, type=_Segment).category_preferences or {}
    answers = [answer is True for name, answer in chosen.items() if fold(name) in categories]
    return NO_SIGNAL if not answers else GIVEN if all(answers) else REFUSED


def _if_listed(signal: int, categories: set[str], cell: str) -> int:
    """`cell` lists categories, in JSON or between commas."""
    listed = (fold(name.strip(" '")) for name in re.split(r'[][{}",:]', cell))
    return signal if categories.intersection(listed) else NO_SIGNAL


class _Preferences(msgspec.Struct):
    event_type: str
    consent_scopes: list[str] | None = None


class _Described(msgspec.Struct):
    data: msgspec.Raw


def _snowplow(categories: set[str], cell: str) -> int:
    """`cell` is a self-describing event of any kind, or the name of one."""
    if cell == "consent_withdrawn" or "com.snowplowanalytics.snowplow/consent_withdrawn/" in cell:
        return REFUSED
    if "com.snowplowanalytics.snowplow/consent_preferences/" in cell:
        return _from_json(_described_preferences, categories, cell)
    return NO_SIGNAL


def _described_preferences(cell: str, categories: set[str]) -> int:
    inner = msgspec.json.decode(msgspec.json.decode(cell, type=_Described).data, type=_Described)
    return _snowplow_preferences(bytes(inner.data).decode(), categories)


def _snowplow_preferences(cell: str, categories: set[str]) -> int:
    """Some warehouses spell its keys with underscores."""
    keys = msgspec.json.decode(cell, type=dict[str, object])
    chosen = msgspec.convert({flattened(key): keys[key] for key in keys}, _Preferences)
    if chosen.event_type in ("deny_all", "withdrawn", "expired"):
        return REFUSED
    if chosen.event_type == "allow_selected":
        return GIVEN if categories.intersection(map(fold, chosen.consent_scopes or ())) else REFUSED
    return GIVEN if chosen.event_type == "allow_all" else NO_SIGNAL
