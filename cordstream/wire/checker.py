"""Checking profile messages one at a time, before they are sent."""

import numpy as np

from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema
from cordstream.wire.keys import key_of
from cordstream.wire.parser import PARSED, parse
from cordstream.wire.profiles import ProfileDecoder


class ProfileChecker:
    """It runs the decoder's own parser, on arrays that it keeps. One thread at a time."""

    def __init__(self, schema: Schema) -> None:
        self._decoder, numbers = ProfileDecoder(schema), np.zeros(5, np.int64)
        self._starts, self._sizes, self._sent = numbers[:2], numbers[2:4], numbers[4:]
        self._numbers = numbers.data  # setting an item is quicker through a memoryview
        self._levels, self._parsed = np.empty((1, len(schema)), np.uint8), np.empty(1, PARSED)

    def check(self, value: bytes | None, key: bytes, now_ms: int) -> None:
        """Raise for a msgpack message that the daemon would reject."""
        numbers, size = self._numbers, len(value or b"")
        numbers[1], numbers[2], numbers[3], numbers[4] = size, size or -1, len(key), now_ms
        data, words = np.frombuffer((value or b"") + key, np.uint8), self._decoder.words
        if parse(
            words,
            data,
            self._starts,
            self._sizes,
            self._sent,
            now_ms,
            self._levels,
            self._parsed,
            True,
        ):
            raise InputError(self._decoder.decode([value], now_ms, [key_of(key)])[1][0].reason)
