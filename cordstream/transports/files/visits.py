"""The options on visits, which need all of a file's views at once."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles import pages
from cordstream.profiles.columns import Chunk, as_text, texts
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.users import UserIndex, fingerprints
from cordstream.profiles.visits import VIEW, clean_visits
from cordstream.schema.errors import InputError
from cordstream.schema.events import Act, Events
from cordstream.schema.limits import MAX_ID_BYTES
from cordstream.schema.texts import Texts
from cordstream.transports.files.click_file import ClickFile


def by_visit(
    read: Iterable[tuple[ClickFile, Chunk, Events]], settings: EventSettings, skipped: Counter[str]
) -> Iterator[Events]:
    index, parts, acts = UserIndex(), [np.zeros(0, VIEW)], []
    for file, chunk, events in read:
        parts.append(_views(index, file, chunk, events[events.topics >= 0], settings))
        acts.append(events[events.topics < 0])
    views = np.concatenate(parts)
    for refusals in (events[events.topics != Act.SIGHT] for events in acts):
        rows = index.rows(refusals.users)
        floors = np.zeros(len(index) if len(rows) else 0, np.int64)
        np.maximum.at(floors, rows, refusals.ts)
        views = views[views["ts"] > floors[views["user"]]] if len(rows) else views
    views, opens, dropped = clean_visits(views, settings)
    skipped += dropped
    users = index.ids()[views["user"]]
    if settings.per_visit:
        users = _visit_ids(users[opens], views["ts"][opens])[np.cumsum(opens) - 1]
    columns = (views[name].copy() for name in ("topic", "ts", "weight", "mark"))
    topics, ts, weights, marks = columns
    yield Events(users, topics, ts, weights, marks, np.arange(len(views)), views["login"].copy())
    if not settings.per_visit:
        yield from acts


def _views(
    index: UserIndex, file: ClickFile, chunk: Chunk, events: Events, settings: EventSettings
) -> Array:
    views = np.zeros(len(events), VIEW)
    views["user"], views["topic"], views["login"] = (
        index.rows(events.users),
        events.topics,
        events.logins,
    )
    views["ts"], views["weight"], views["mark"] = events.ts, events.weights, events.marks
    views["page"] = events.topics
    if "url" in file.fields and settings.min_page_views > 1:
        urls = texts(pages.addresses(as_text(file.fields.read("url", chunk))))
        views["page"] = fingerprints(urls[events.places])
    return views


def _visit_ids(users: Texts, starts: Array) -> Texts:
    visits = Texts.of(
        [b"%b@%d" % pair for pair in zip(users.tolist(), starts.tolist(), strict=True)]
    )
    if visits.sizes.max(initial=0) > MAX_ID_BYTES:
        raise InputError(f"with its visit's start, a user id is over {MAX_ID_BYTES} bytes")
    return visits
