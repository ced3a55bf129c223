"""What a user's record is: its fields, its version, and what each kind of record means.

To add a field, list it in `FIELDS` and fill it in `Layout.users`. Stored records get zeros for it.
A field's type never changes, since layouts refer to it by name: give another type another name.
"""

import numpy as np
from numpy.typing import DTypeLike

from cordstream.compiled import Array
from cordstream.records.keys import IDENTITY
from cordstream.schema.batch import ERASE, PROFILE
from cordstream.schema.memberships import MEMBERSHIP

VERSION = 2

IS_LOGIN = 1  # a flag: the id is never merged into another
REFUSED_ALONE = 2  # a flag: consent was refused on this device while it had no login
IS_DEVICE = 4  # a flag: the id has come as an anonymous one, and never as a login
LOST_A_LINK = 8  # a flag: the record that this one replaces names an id that this one does not

# A record is these, and then a level for each topic and the user's click counters.
FIELDS: dict[str, DTypeLike] = {
    "key": IDENTITY["key"],
    "check": IDENTITY["check"],
    "ts": np.dtype("<i8"),  # when the profile held, in milliseconds
    "lead": np.dtype("<u4"),  # how far `floor` was ahead of the clock at that erasure
    "received": np.dtype("<u4"),  # in seconds, rounded up
    "entry": np.dtype("<i4"),  # the summary's handle; it means nothing in the journal
    "id_size": np.dtype("<u2"),
    "kind": np.dtype("u1"),
    "published": MEMBERSHIP,
    "scaled_from": np.dtype("<u2"),  # the views that the levels were scaled down from, or 0
    "floor": np.dtype("<i8"),  # input dated before this was erased; 0 if the user never was
    "flags": np.dtype("u1"),
    "tail_size": np.dtype("<u2"),  # of what follows the id, as `records.tails` describes it
    "audiences": np.dtype("<u4"),  # a hash of those last published; 0 if there were none at all
}

# Layouts of version 1 did not list their fields.
FIELDS_OF_VERSION_1 = tuple(FIELDS)[:9]

# A record's `kind` is one of these:
#
#   PROFILE                  The user has a profile. Only such a record has levels.
#   ERASE, SUPPRESS, ALLOW   An erasure. It stays stored, so that older input cannot undo it.
#   ABSENT                   Nothing is known of the user. A lookup gives this for a stranger, and
#                            expiry journals it to remove a user who was never erased.
#   ALIAS                    An anonymous id that has been merged into a login.
#   LOGIN                    A login that has aliases, but no profile yet.
#   ARCHIVE                  Some of a reader's older views.
ABSENT, ALIAS, LOGIN, ARCHIVE = 4, 5, 6, 7
KEPT_OF_AN_ERASURE = ("key", "check", "ts", "kind", "floor", "lead", "flags")


def is_profile(records: Array) -> Array:
    return np.asarray(records["kind"] == PROFILE)


def is_absent(records: Array) -> Array:
    return np.asarray(records["kind"] == ABSENT)


def is_erasure(records: Array) -> Array:
    return np.asarray(~is_profile(records) & (records["kind"] < ABSENT))


def is_kind(records: Array, *kinds: int) -> Array:
    return np.asarray((1 << records["kind"].astype(np.int16)) & sum(1 << k for k in kinds) > 0)


def is_removal(records: Array) -> Array:
    """Which of them take a user away, by erasure or by expiry. Those keep no id."""
    return np.asarray(~is_profile(records) & (records["kind"] <= ABSENT))


def last_seen(records: Array) -> Array:
    """In milliseconds: a reader's newest view, or else the time of their profile."""
    if not records.dtype["counters"].names:
        return np.asarray(records["ts"])
    latest = records["counters"]["latest"]
    return np.where(latest > 0, latest, records["ts"])


def count_removals(records: Array) -> int:
    """How many leave behind an id that must be wiped: their own, or one that they linked to."""
    return int(np.count_nonzero(is_removal(records) | (records["flags"] & LOST_A_LINK > 0)))


def make_absent(records: Array, chosen: Array | slice = slice(None)) -> None:
    records["kind"][chosen] = ABSENT


def expire(records: Array, chosen: Array) -> None:
    """Take these profiles away. One that followed an erasure leaves that erasure behind."""
    records["kind"][chosen] = np.where(records["floor"][chosen] > 0, ERASE, ABSENT)
