"""The user whom a Kafka record's key names. Some producers write their keys as JSON."""

import msgspec

from cordstream.schema.errors import InputError
from cordstream.wire.envelopes import UNDECODABLE, opened

NEEDS_REGISTRY = "is framed for a schema registry; set schema_registry.url"
WRAPPED = b'"{\0\1'  # a key that starts with none of these bytes is the id itself
_LEAST_FRAMED_BYTES = 6


def is_framed(data: bytes | None) -> bool:
    return bool(data and data[0] <= 1 and len(data) >= _LEAST_FRAMED_BYTES)


def user_of(key: bytes) -> bytes:
    """Raises `InputError` for a key that is no id.

    >>> user_of(b'"u1"'), user_of(b'{"user": "u1"}'), user_of(b"{u1}")
    (b'u1', b'u1', b'{u1}')
    """
    if is_framed(key):
        raise InputError(f"the record's key {NEEDS_REGISTRY}")
    if key[:1] not in (b'"', b"{"):
        return key
    try:
        value = msgspec.json.decode((opened(key) or [key])[0])
    except UNDECODABLE:
        return key
    if isinstance(value, dict) and len(value) == 1:
        value = value.get("user", value)
    if type(value) not in (str, int):
        raise InputError("the record's key is an object, and no user id: it may hold only `user`")
    return str(value).encode()


def key_of(user: bytes) -> bytes:
    """The key that `user_of` reads as this id."""
    wrapped = user[:1] and user[0] in WRAPPED
    return msgspec.json.encode(user.decode(errors="replace")) if wrapped else user
