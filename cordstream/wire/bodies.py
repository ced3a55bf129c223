"""An HTTP body as its separate profile messages, none of them parsed yet."""

import io
from itertools import islice

import msgpack
import msgspec
import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BATCH
from cordstream.wire.surrogates import decode_json

JSON, NDJSON, MSGPACK = "application/json", "application/x-ndjson", "application/msgpack"


def split_messages(body: bytes, media_type: str) -> list[bytes]:
    """Too many are refused before they are made: each costs far more than its bytes."""
    try:
        if media_type == MSGPACK:
            header = msgpack.Unpacker()
            header.feed(body[:5])
            _allow(header.read_array_header())
            return list(map(bytes, msgspec.msgpack.decode(body, type=list[msgspec.Raw])))
        body = body.removeprefix(b"\xef\xbb\xbf")
        if media_type == NDJSON:
            items = list(islice(filter(bytes.strip, io.BytesIO(body)), MAX_BATCH + 1))
            _allow(len(items))
        else:
            _allow(_outer_commas(np.frombuffer(body, np.uint8)) + 1)
            items = list(map(bytes, decode_json(msgspec.json.Decoder(list[msgspec.Raw]), body)))
    except (ValueError, msgspec.DecodeError, msgpack.OutOfData, RecursionError) as error:
        raise RequestError(400, f"the body must be an array of profiles: {error}") from None
    return [b" " + item for item in items]  # the space says JSON, whatever the first byte


def _allow(count: int) -> None:
    if count > MAX_BATCH:
        raise RequestError(413, f"a request may hold up to {MAX_BATCH:,} profiles")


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
