"""Whose each event is: a login's, a device's, or both."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk, Column, first_filled, flags, texts, trimmed
from cordstream.profiles.fields import Fields
from cordstream.profiles.placeholders import are_placeholders


class Ids(NamedTuple):
    users: Column  # the login, or else the device; "" for neither
    logins: Array  # bool: which of those are logins
    devices: list[Column]  # the other ids that came with a login; "" where there is none
    anonymous: int  # how many of those come first and are anonymous, unlike a former login


def read_ids(fields: Fields, chunk: Chunk) -> Ids:
    """Of several fields for the user, the first is the login and the rest are anonymous."""
    login, *anonymous = map(_real, fields.alternatives("user", chunk))
    devices = [first_filled(anonymous)] if anonymous else []
    logins = flags(pc.not_equal(login, ""))
    users = login if logins.all() else first_filled([login, *devices])
    previous = [one for one in fields.alternatives("previous", chunk) if one.null_count < len(one)]
    devices += map(_real, previous)
    if "logged_in" in fields and not anonymous:  # one field holds ids of both kinds
        signs = map(_real, (*fields.alternatives("logged_in", chunk), *previous))
        absent = [flags(pc.is_in(pc.utf8_lower(one), pa.array(["", "false"]))) for one in signs]
        logins = logins & ~np.all(absent, axis=0)
    linked = (pc.and_(pa.array(logins), pc.not_equal(device, login)) for device in devices)
    return Ids(
        users,
        logins,
        [pc.if_else(*pair, "") for pair in zip(linked, devices, strict=True)],
        len(anonymous[:1]),
    )


def _real(column: Column) -> Column:
    placeholders = are_placeholders(texts(ids := trimmed(column)))
    return pc.if_else(placeholders, "", ids) if placeholders.any() else ids
