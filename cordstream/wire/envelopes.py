"""Messages inside other messages: batches, and the envelopes of Kafka Connect and Debezium."""

from collections.abc import Collection
from typing import Any

import msgspec

from cordstream.schema.limits import MAX_BODY_BYTES
from cordstream.wire.surrogates import decode_json

ENVELOPE_KEYS = ("batch", "payload", "after", "op")
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError)
NEW_ROWS = ("c", "r")  # Debezium's codes for an insert, and for a row of a snapshot


class _Envelope(msgspec.Struct, gc=False):
    batch: msgspec.Raw = msgspec.Raw()
    context: msgspec.Raw = msgspec.Raw()
    schema: msgspec.Raw = msgspec.Raw()
    payload: msgspec.Raw = msgspec.Raw()
    op: Any = None
    source: msgspec.Raw = msgspec.Raw()
    after: msgspec.Raw = msgspec.Raw()


_JSON, _MSGPACK = msgspec.json.Decoder(_Envelope), msgspec.msgpack.Decoder(_Envelope)


def is_packed(message: bytes) -> bool:
    """Whether it is a msgpack map."""
    return b"\x80" <= message[:1] < b"\x90" or message[:1] in (b"\xde", b"\xdf")


def opened(message: bytes, changes: Collection[str] = NEW_ROWS) -> list[bytes]:
    """The messages inside, or else the message itself. Of Debezium's, only `changes` hold one.

    >>> opened(b'{"schema": {}, "payload": {"op": "c", "after": {"user": "u1"}}}')
    [b'{"user": "u1"}']
    >>> opened(b'{"op": "d", "after": null}'), opened(b'{"payload": {}}')
    ([], [b'{"payload": {}}'])
    """
    try:
        packed = is_packed(message)
        outer = _MSGPACK.decode(message) if packed else decode_json(_JSON, message)
        if outer.schema and outer.payload:
            return opened(bytes(outer.payload), changes)
        if isinstance(outer.op, str) and len(outer.op) == 1 and (outer.after or outer.source):
            return [_row(bytes(outer.after))] if outer.op in changes else []
        if outer.batch and packed:
            return list(map(bytes, msgspec.msgpack.decode(outer.batch, type=list[msgspec.Raw])))
        if outer.batch:
            items = decode_json(msgspec.json.Decoder(list[msgspec.Raw]), bytes(outer.batch))
            if len(outer.context) * len(items) <= MAX_BODY_BYTES:
                return with_context(list(map(bytes, items)), bytes(outer.context))
    except UNDECODABLE:
        pass
    return [message]


def _row(after: bytes) -> bytes:
    """The connector for MongoDB gives a row as JSON text."""
    return msgspec.json.decode(after, type=str).encode() if after[:1] == b'"' else after


def with_context(items: list[bytes], context: bytes) -> list[bytes]:
    """A batch's `context` is that of each event which has none: of equal keys, the later counts."""
    if not context:
        return items
    shared = b' {"context":%b,' % context
    return [
        shared + bare[1:] if (bare := item.lstrip())[:1] == b"{" and b":" in item else item
        for item in items
    ]
