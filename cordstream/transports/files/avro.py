"""An Avro container file, read as if it were JSON lines. A line's number is its record's."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from cordstream.schema.errors import InputError, shorten
from cordstream.wire.schemas import library, plain_message


def as_json_lines(file: io.BufferedReader) -> io.BufferedReader:
    return io.BufferedReader(_Pieces(_lines(file, library("fastavro"))))


def _lines(file: io.BufferedReader, fastavro: Any) -> Iterator[bytes]:
    try:
        records = map(plain_message, fastavro.reader(file))
        while some := list(islice(records, 256)):
            yield msgspec.json.Encoder().encode_lines(some)
    except Exception as error:  # the library raises nearly any on a damaged file
        raise InputError(f"not readable as Avro: {shorten(str(error), 160)}") from None


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
