"""Whose each event is: a login's, a device's, or both."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk, Column, flags, trimmed
from cordstream.profiles.fields import Fields, first_filled

# What programs write when they have no id. Each would make many people into one user.
_PLACEHOLDER = r"(?i)^(?:null|\\n|nil|none|nan|undefined|anonymous|\[object object\]|-1?|0[0-]+)$"


class Ids(NamedTuple):
    users: Column  # the login, or else the device; "" for neither
    logins: Array  # bool: which of those are logins
    devices: list[Column]  # the other ids that came with a login; "" where there is none


def read_ids(fields: Fields, chunk: Chunk) -> Ids:
    """Of several fields for the user, the first is the login and the rest are anonymous."""
    login, *anonymous = map(_real, fields.alternatives("user", chunk))
    devices = [first_filled(anonymous)] if anonymous else []
    logins = flags(pc.not_equal(login, ""))
    users = login if logins.all() else first_filled([login, *devices])
    previous = fields.alternatives("previous", chunk)
    devices += (_real(one) for one in previous if one.null_count < len(one))
    linked = (pc.and_(pa.array(logins), pc.not_equal(device, login)) for device in devices)
    return Ids(users, logins, [pc.if_else(*pair, "") for pair in zip(linked, devices, strict=True)])


def _real(column: Column) -> Column:
    if pa.types.is_integer(column.type) and column.null_count < len(column):
        return pc.if_else(
            pc.equal(column.cast(pa.int64(), safe=False), -1), "", trimmed(column)
        ).fill_null("")
    ids = trimmed(column)
    placeholders = pc.match_substring_regex(ids, _PLACEHOLDER)
    return pc.if_else(placeholders, "", ids) if pc.any(placeholders).as_py() else ids
