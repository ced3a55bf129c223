"""Readers for a registry's Avro, Protobuf and JSON schemas. Each gives msgpack."""

import io
import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

import msgspec

from cordstream.schema.errors import CordstreamError
from cordstream.wire.surrogates import decode_json

Reader = Callable[[bytes, int], bytes]
"""Takes a message, and the place in it where its payload starts."""

_ANY_JSON = msgspec.json.Decoder()
pack = msgspec.msgpack.Encoder().encode


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise CordstreamError("Avro and Protobuf need cordstream's `registry` extra") from None


def make_reader(kind: str, text: str, imports: Mapping[str, str]) -> Reader:
    """`imports` are the schemas that it refers to, by name, each after those that it needs."""
    if kind == "PROTOBUF":
        from cordstream.wire.protobuf import protobuf_reader

        return protobuf_reader(text, imports)
    if kind == "JSON":
        return lambda message, start: pack(decode_json(_ANY_JSON, message[start:]))
    return _avro_reader(text, imports)


def _avro_reader(text: str, imports: Mapping[str, str]) -> Reader:
    fastavro, named = library("fastavro"), dict[str, Any]()
    for one in (*imports.values(), text):
        schema = fastavro.parse_schema(json.loads(one, object_hook=_plain_type), named)
    read = fastavro.schemaless_reader

    def reader(message: bytes, start: int) -> bytes:
        stream = io.BytesIO(message[start:])
        value = read(stream, schema)
        if stream.read(1):
            raise ValueError("bytes are left over")
        return pack(plain_message(value))

    return reader


def _plain_type(part: dict[str, Any]) -> dict[str, Any]:
    """These logical types are of use as they are stored, and converting them is slow."""
    if part.get("logicalType") in ("timestamp-millis", "local-timestamp-millis", "uuid"):
        del part["logicalType"]
    return part


def plain_message(value: Any) -> Any:
    """A profile's `ts` is in milliseconds, whatever unit its schema has."""
    if type(value) is dict and type(ts := value.get("ts")) is datetime:
        value["ts"] = round(ts.replace(tzinfo=ts.tzinfo or UTC).timestamp() * 1000)
    return value
