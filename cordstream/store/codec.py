"""Models and other structs as bytes: LZ4 around msgpack, with arrays as an extension type."""

from typing import Any

import lz4.frame
import msgspec
import numpy as np
from msgspec import msgpack

from cordstream.schema.errors import CordstreamError

_ARRAY = 1


def dumps(value: object) -> bytes:
    return bytes(lz4.frame.compress(msgpack.encode(value, enc_hook=_encode), content_checksum=True))


def loads[T](data: bytes, kind: type[T]) -> T:
    try:
        packed = lz4.frame.decompress(data)
        return msgpack.decode(packed, type=kind, ext_hook=_decode, dec_hook=lambda _, array: array)
    except (RuntimeError, ValueError, TypeError, msgspec.DecodeError) as error:
        raise CordstreamError(f"a stored {kind.__name__} is damaged: {error}") from None


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    array = np.ascontiguousarray(value)
    return msgpack.Ext(_ARRAY, msgpack.encode([array.dtype.str, array.shape, array.data]))


def _decode(_code: int, data: memoryview) -> Any:
    dtype, shape, items = msgpack.decode(data, type=tuple[str, list[int], bytearray])
    return np.frombuffer(items, dtype).reshape(shape)
