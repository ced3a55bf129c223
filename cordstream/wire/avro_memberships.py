"""Membership messages in Avro, framed for a schema registry."""

import io

import msgspec

from cordstream.schema.memberships import Memberships
from cordstream.schema.texts import Texts
from cordstream.wire.memberships import to_messages
from cordstream.wire.schemas import library

_SHARE = {
    "type": "record",
    "name": "Share",
    "fields": [{"name": "id", "type": "long"}, {"name": "weight", "type": "double"}],
}
SCHEMA = {
    "type": "record",
    "name": "Membership",
    "namespace": "cordstream",
    "fields": [
        {"name": "user", "type": "string"},
        {"name": "model", "type": "long"},
        {"name": "segments", "type": {"type": "array", "items": _SHARE}},
        {"name": "core", "type": "boolean"},
        {"name": "tiers", "type": {"type": "array", "items": "Share"}, "default": []},
        {"name": "audiences", "type": {"type": "array", "items": "string"}, "default": []},
    ],
}


def encode_avro(frame: bytes, ids: Texts, scored: Memberships) -> list[bytes]:
    fastavro, encoded = library("fastavro"), []
    schema = fastavro.parse_schema(SCHEMA)
    for message in msgspec.to_builtins(to_messages(ids.strings(), scored)):
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, message)
        encoded.append(frame + stream.getvalue())
    return encoded
