"""An HTTP body as its separate messages, none of them parsed yet."""

import io
from itertools import islice

import msgpack
import msgspec
import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BATCH, MAX_BODY_BYTES
from cordstream.wire.envelopes import with_context
from cordstream.wire.surrogates import decode_json

JSON, NDJSON, MSGPACK = "application/json", "application/x-ndjson", "application/msgpack"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Batch(msgspec.Struct):
    """Segment's and RudderStack's form. Its `context` is that of each event which has none."""

    batch: msgspec.Raw
    context: msgspec.Raw = msgspec.Raw()


def split_messages(body: bytes, media_type: str) -> list[bytes]:
    """Too many are refused before they are made: each costs far more than its bytes."""
    try:
        if media_type == MSGPACK:
            header = msgpack.Unpacker()
            header.feed(body[:5])
            _allow(header.read_array_header())
            return list(map(bytes, msgspec.msgpack.decode(body, type=list[msgspec.Raw])))
        body = body.removeprefix(_BYTE_ORDER_MARK)
        if media_type == NDJSON:
            items = list(islice(filter(bytes.strip, io.BytesIO(body)), MAX_BATCH + 1))
            _allow(len(items))
        else:
            _allow(_outer_commas(np.frombuffer(body, np.uint8)) + 1)
            items = list(map(bytes, decode_json(msgspec.json.Decoder(list[msgspec.Raw]), body)))
    except (ValueError, msgspec.DecodeError, msgpack.OutOfData, RecursionError) as error:
        raise RequestError(400, f"the body must be an array of messages: {error}") from None
    return [b" " + item for item in items]  # the space says JSON, whatever the first byte


def split_events(body: bytes, media_type: str) -> list[bytes]:
    """An array, JSON lines, or `{"batch": [...]}`."""
    if media_type == MSGPACK and body[:1] and body[0] & 0xF0 == 0x80:
        try:
            body = bytes(msgspec.msgpack.decode(body, type=_Batch).batch)
        except msgspec.DecodeError as error:
            raise RequestError(
                400, f"the body must be an array, or have `batch`: {error}"
            ) from None
    text = body.removeprefix(_BYTE_ORDER_MARK).lstrip()
    if media_type == MSGPACK or not text.startswith(b"{"):
        return split_messages(body, media_type)
    try:
        wrapped = decode_json(msgspec.json.Decoder(_Batch), text)
    except (msgspec.DecodeError, RecursionError) as error:
        if media_type != NDJSON and not _is_json(text.partition(b"\n")[0]):
            raise RequestError(
                400, f"the body must be an array, lines, or have `batch`: {error}"
            ) from None
        return split_messages(body, NDJSON)
    items = split_messages(bytes(wrapped.batch), JSON)
    if len(wrapped.context) * len(items) > MAX_BODY_BYTES:
        raise RequestError(413, "with the batch's `context` in each event, the body is too large")
    return with_context(items, bytes(wrapped.context))


def _is_json(text: bytes) -> bool:
    try:
        return bool(decode_json(msgspec.json.Decoder(msgspec.Raw), text))
    except msgspec.DecodeError, RecursionError:
        return False


def _allow(count: int) -> None:
    if count > MAX_BATCH:
        raise RequestError(413, f"a request may hold up to {MAX_BATCH:,} profiles or events")


@kernel
def _outer_commas(text: Array) -> int:
    commas = depth = 0
    quoted = escaped = False
    for byte in text:
        if quoted:
            quoted, escaped = escaped or byte != 0x22, not escaped and byte == 0x5C
        else:
            quoted = byte == 0x22
            depth += (byte | 0x20 == 0x7B) - (byte | 0x20 == 0x7D)  # a bracket or a brace
            commas += byte == 0x2C and depth == 1
    return commas
