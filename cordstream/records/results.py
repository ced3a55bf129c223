"""Turning the readers in hand back into records."""

from collections.abc import Iterator

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.records.histories import Histories
from cordstream.records.people import People
from cordstream.records.precedence import set_standings
from cordstream.records.record import (
    ALIAS,
    LOGIN,
    LOST_A_LINK,
    expire,
    is_absent,
    is_profile,
    is_removal,
)
from cordstream.records.users import Users
from cordstream.schema.texts import Texts


def changed_users(people: People, histories: Histories, named: Array, stream_ms: int) -> Users:
    """A removal keeps its id, and so is published, if the user was stored or their row is `named`.

    Any other id is a stranger's, such as that of a visitor who has only ever refused consent.
    """
    held = people.readers
    rows = np.flatnonzero(held.changed)
    records = _records(people, histories, rows, stream_ms)
    before = held.records.take(rows)  # a removal there has an id only if it is of this very step
    known = ~is_removal(before) | (before["id_size"] > 0) | np.isin(rows, named)
    wanted = known | ~is_absent(records)
    users = held.with_views(rows[wanted], records.compress(wanted), _links(people, rows[wanted]))
    strangers = np.zeros(len(users), bool)  # new archives follow the readers
    strangers[: wanted.sum()] = (is_removal(records) & ~known)[wanted]
    users, dropped = users.without_ids(strangers), held.dropped_archives()
    return (Users.concatenate([dropped, users]) if dropped else users).latest()


def profiles(people: People, histories: Histories, stream_ms: int, most: int) -> Iterator[Users]:
    everyone = np.flatnonzero(people.readers.has_profile)
    for rows in (everyone[start : start + most] for start in range(0, len(everyone), most)):
        records, ids = _records(people, histories, rows, stream_ms), people.readers.ids(rows)
        records["id_size"] = ids.sizes
        yield Users(records, ids)


def _records(people: People, histories: Histories, rows: Array, stream_ms: int) -> Array:
    held = people.readers
    records = held.records.take(rows)
    set_standings(records, slice(None), held.standing.take(rows))
    empty = np.flatnonzero(is_profile(records) & ~held.has_profile[rows])
    expire(records, empty)
    for kind, linked in ((ALIAS, people.sightings), (LOGIN, people.devices)):
        records["kind"][empty[[row in linked for row in rows[empty].tolist()]]] = kind
    records["flags"] &= ~np.uint8(LOST_A_LINK)
    records["flags"][np.isin(rows, [*people.lost_a_link])] |= LOST_A_LINK
    histories.write_levels(rows, records, stream_ms)
    return records


def _links(people: People, rows: Array) -> Texts:
    linked, which = np.flatnonzero(people.linked(rows)), np.zeros(len(rows), np.int64)
    which[linked] = np.arange(1, len(linked) + 1)
    encoded = map(msgspec.msgpack.encode, map(people.links, rows[linked].tolist()))
    return Texts.of([b"", *encoded])[which]
