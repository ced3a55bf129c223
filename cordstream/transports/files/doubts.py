"""Signs that a file is not being read as it was meant."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from cordstream.profiles.columns import Chunk, distinct, trimmed
from cordstream.profiles.events import EventReader
from cordstream.profiles.ids import read_ids
from cordstream.profiles.words import column_for, fold, listed, squeeze
from cordstream.schema.errors import InputError, shorten
from cordstream.transports.files.table import Table

_LEAST_VIEWS, _MANY_VIEWS, _NEARLY_ALL = 5, 200, 0.95
_SAMPLE_ROWS = 500
_URL = r"(?i)^(?:https?://|www\.|/[\w#?%-]|/$)"
_ADDRESS = r"^[0-9]{1,3}(?:\.[0-9]{1,3}){3}\b|^[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){4,7}$|^[0-9a-f:]+::"
_TIME = r"^[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ][0-9]|^1[0-9]{9}(?:[0-9]{3})*(?:\.[0-9]+)?$"
_REQUEST = r'(?:^|[\s"])(?:GET|POST|HEAD)"?[\s|]+"?(?:/|https?://)'
_ACTIONS = ("event", "eventname", "eventtype", "action", "articleid", "contentid", "itemid")


def doubts(reader: EventReader, first: Chunk | None) -> Iterator[str]:
    """Notes on what is implausible about the first events."""
    if first is None or len(views := reader.views(first)) < _LEAST_VIEWS:
        return
    start = f"check this: of the first {len(views):,} views"
    users, which = distinct(read_ids(reader.fields, views).users)
    if (most := int(np.bincount(which).max())) >= _NEARLY_ALL * len(views):
        yield f"{start}, {most:,} are by one user, which may be a proxy (events.user)"
    elif len(users) == len(views) >= _MANY_VIEWS:
        yield f"{start}, no two are by one user, as if the ids were events' (events.user)"
    for topic, count in reader.topics.labels(views).most_common(1):
        if count >= _NEARLY_ALL * len(views):
            yield f"{start}, {count:,} have the one topic {shorten(topic)} (events.rules)"


def refuse_if_events(table: Table) -> None:
    """For a table that is about to be read as a row for each user."""
    urls, addresses, times, requests = (
        _holding(table, pattern) for pattern in (_URL, _ADDRESS, _TIME, _REQUEST)
    )
    user, topic = (column_for(role, table.names) for role in ("user", "topic"))
    if user and table.is_key(user) and not (squeeze(user) == "id" and urls and times):
        return
    timed, narrow = times or column_for("time", table.names), len(table.names) <= 3
    urls = urls or [name for name in table.names if fold(name) == "url"]
    acts = any(squeeze(name) in _ACTIONS for name in table.names)
    if requests and not column_for("url", requests):
        cause = (
            "is an access log in a format that is not known; have it written as Combined or JSON"
        )
    elif (urls and (timed or addresses or narrow or user)) or (timed and (acts or addresses)):
        cause = _missing(table, user, urls)
    elif topic and narrow and not user and (timed or len(table.names) == 2):
        cause = _missing(table, user, [topic])
    else:
        return
    raise InputError(f'{cause}. If each row is a user, set input.layout = "wide"')


def _missing(table: Table, user: str | None, pages: list[str]) -> str:
    lacks = []
    if not user or squeeze(user) == "id":
        lacks.append("no field identifies the user, so set events.user")
    if not (column_for("url", table.names) or column_for("topic", table.names)):
        keys = (
            f"events.url, perhaps to {shorten(pages[0])}" if pages else "events.url or events.topic"
        )
        lacks.append(f"no field is known to give the page, so set {keys}")
    return f"looks like click events, but {'; and '.join(lacks)}. It has {listed(table.names, 20)}"


def _holding(table: Table, pattern: str) -> list[str]:
    """The columns in which nearly all the first cells match."""
    found = []
    for name, column in table.sample.columns.items():
        matches = pc.match_substring_regex(trimmed(column[:_SAMPLE_ROWS]), pattern)
        found += [name] * ((pc.mean(matches).as_py() or 0) >= 0.8)
    return found
