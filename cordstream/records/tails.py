"""What follows a user's id in the store: their recent views, and then their links.

A reader's older views move out of the tail into *archives*, which are records of their own at the
same home. So a click costs the same however long its reader's history is.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.marks import mixed
from cordstream.records.keys import IDENTITY, identities_of
from cordstream.records.record import ALIAS, LOGIN, is_kind
from cordstream.records.users import Layout, Users
from cordstream.records.view_codec import decode_views, encode_views
from cordstream.schema.batch import PROFILE
from cordstream.schema.texts import Texts

ARCHIVE_VIEWS, MOST_ARCHIVES = 64, 1024  # beyond that, a new archive replaces the oldest

type Links = list[tuple[int, bytes]]
"""Times, and the person's other ids. `records.people` says which."""

_HASHED = b"\xff"  # no id starts so, since none is anything but UTF-8
_decode_links = msgspec.msgpack.Decoder(Links).decode


def with_tails(records: Array, ids: Texts, views: Array, counts: Array, links: Texts) -> Users:
    """`views` are everyone's end to end, and `counts` says how many each has."""
    logs = encode_views(views, counts)
    records["counters"]["views"], records["counters"]["view_bytes"] = counts, logs.sizes
    records["id_size"], records["tail_size"] = ids.sizes, logs.sizes + links.sizes
    return Users(records, Texts.joined(ids, logs, links))


def views_of(users: Users) -> tuple[Array, Array]:
    """Everyone's end to end, and how many each has."""
    counters = users.records["counters"]
    logs = users.texts.part(users.records["id_size"], counters["view_bytes"])
    counts = counters["views"].astype(np.int64)
    return decode_views(logs, counts), counts


def links_of(users: Users, chosen: Array | bool = True) -> Iterator[tuple[int, Links]]:
    """Each chosen row that has any, with its links."""
    records = users.records
    if not records["tail_size"].any():  # as in a state that has no counters
        return iter(())
    skipped = records["counters"]["view_bytes"].astype(np.int64)
    texts = users.texts.part(records["id_size"] + skipped, records["tail_size"] - skipped)
    rows = np.flatnonzero((texts.sizes > 0) & chosen)
    return zip(rows.tolist(), map(_decode_links, texts[rows].tolist()), strict=True)


def archive_keys(owners: Array, numbers: Array) -> Array:
    keys = identities_of(owners)
    keys["key"] = mixed(keys["key"], numbers % MOST_ARCHIVES + 1)
    return keys


def archives_of(owners: Array, firsts: Array, ends: Array) -> tuple[Array, Array]:
    """The identities of each owner's archives from one number up to another, and whose each is."""
    counts = np.maximum(ends - firsts, 0)
    whose = np.repeat(np.arange(len(owners)), counts)
    numbers = np.arange(len(whose)) - (np.cumsum(counts) - counts - firsts)[whose]
    return archive_keys(identities_of(owners)[whose], numbers), whose


def all_archives(owners: Array) -> Array:
    ends = owners["counters"]["archives"].astype(np.int64)
    return archives_of(owners, np.maximum(ends - MOST_ARCHIVES, 0), ends)[0]


def bare(layout: Layout, keys: Array, kind: int) -> Users:
    """Records with nothing but their identity and kind."""
    records = np.zeros(len(keys), layout.dtype)
    records["key"], records["check"], records["kind"] = keys["key"], keys["check"], kind
    return Users(records, Texts.empty(len(keys)))


def hashed(layout: Layout, user: bytes) -> bytes:
    """A stand-in for an id that must not be kept. It still leads to the user's record."""
    return user if is_hashed(user) else _HASHED + layout.identities(Texts.of([user])).tobytes()


def is_hashed(user: bytes) -> bool:
    return user.startswith(_HASHED)


def _are_hashed(users: Texts) -> Array:
    found = users.sizes == 1 + IDENTITY.itemsize
    found[found] = users.data[users.starts[found]] == _HASHED[0]
    return np.asarray(found)


def addressed(layout: Layout, users: Texts) -> tuple[Array, Array]:
    """The identities of ids and of stand-ins for them; and which are stand-ins."""
    keys, stand_ins = layout.identities(users), _are_hashed(users)
    if stand_ins.any():
        found = users[stand_ins]
        keys[stand_ins] = found.part(1, found.sizes - 1).packed().view(IDENTITY)
    return keys, stand_ins


def published_ids(layout: Layout, users: Users) -> Users:
    """A row for each id whose membership these records decide: their own, and their aliases'.

    An archive has no id. Nor has a stored erasure, whose user was withdrawn long ago.
    """
    named = users.where((users.ids.sizes > 0) & ~is_kind(users.records, ALIAS))
    if not layout.counters:
        return named
    if not (logins := dict(links_of(named, is_kind(named.records, PROFILE, LOGIN)))):
        return named
    ids = Texts.of([device for links in logins.values() for _, device in links])
    rows, real = np.repeat([*logins], [*map(len, logins.values())]), ~_are_hashed(ids)
    records, ids = named.records.take(rows[real]), ids[real]
    records["check"], records["id_size"] = layout.identities(ids)["check"], ids.sizes
    return Users.concatenate([named, Users(records, ids)])
