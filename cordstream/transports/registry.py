"""A schema registry with Confluent's API, and the Kafka records that are framed for it.

A frame is a 0 and the schema's 4-byte id, or a 1 and its 16-byte id. It starts the message, or
else is in a header.
"""

import json
import time
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec
import urllib3

from cordstream.config.sections import RegistrySettings
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import CordstreamError, InputError, shorten
from cordstream.schema.limits import MAX_BATCH_BYTES, MAX_NESTING
from cordstream.transports.kafka.interface import KafkaError, Records
from cordstream.wire.keys import is_framed
from cordstream.wire.schemas import Reader, make_reader

_TIMEOUT_S = 3
_REMEMBERED, _REMEMBER_FAULT_S = 10_000, 10
_HEADERS = {"__key_schema_id": 0, "__value_schema_id": 1}


class RegistryError(KafkaError):
    """The registry is away, or refuses us. That says nothing about any message."""


def with_frames(records: Records) -> Records:
    """Frames in headers are moved to the front of their keys and values."""
    columns: Any = list(records.keys), list(records.values)
    for i in range(len(records.keys)):
        for name, frame in records.origin(i).headers:
            if name in _HEADERS and frame and (data := columns[_HEADERS[name]][i]) is not None:
                columns[_HEADERS[name]][i] = frame + data
    return records._replace(keys=columns[0], values=columns[1])


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._url, headers = settings.url.rstrip("/"), {"content-type": "application/json"}
        if settings.username and settings.password:
            pair = f"{settings.username}:{settings.password.reveal()}"
            headers |= urllib3.make_headers(basic_auth=pair)
        if settings.token:
            headers["authorization"] = f"Bearer {settings.token.reveal()}"
        self._pool = urllib3.PoolManager(
            headers=headers,
            timeout=_TIMEOUT_S,
            retries=urllib3.Retry(1, connect=0, redirect=False),  # a kept connection may have died
            ca_certs=settings.tls_ca,
            cert_file=settings.tls_certificate,
            key_file=settings.tls_key,
        )
        self._readers: dict[bytes, Reader] = {}  # by frame; a schema never changes
        self._faults: dict[bytes, tuple[float, str]] = {}
        self._registered: dict[str, bytes] = {}

    def opened(self, records: Records, reads_keys: bool) -> tuple[Records, list[Rejection]]:
        """With values in msgpack, and keys in JSON. An unreadable value becomes empty.

        A tombstone's key is read in any case.
        """
        keys, values, rejections = list(records.keys), list(records.values), []
        for i, value in enumerate(values):
            try:
                if value and value[0] <= 1 and len(value) >= 5:
                    values[i] = self._read(value)
                if (reads_keys or value is None) and (key := keys[i]) and is_framed(key):
                    keys[i] = self._read_key(key)
            except InputError as error:
                values[i] = b""
                rejections.append(Rejection(i, str(error)))
        return records._replace(keys=keys, values=values), rejections

    def _read(self, message: bytes) -> bytes:
        frame = message[: 17 if message[0] else 5]
        reader = self._readers.get(frame) or self._fetch(frame)
        if len(message) > MAX_BATCH_BYTES:
            raise InputError(f"the message is over {MAX_BATCH_BYTES:,} bytes")
        try:
            return reader(message, len(frame))
        except Exception as error:  # the libraries raise nearly any, and may quote the data
            raise InputError(
                f"it does not fit its schema, {_id(frame)}: {type(error).__name__}"
            ) from None

    def _read_key(self, key: bytes) -> bytes:
        value = msgspec.msgpack.decode(self._read(key))
        return msgspec.json.encode(str(value) if type(value) is int else value)

    def _fetch(self, frame: bytes) -> Reader:
        until, reason = self._faults.get(frame, (0, ""))
        if time.monotonic() < until:
            raise InputError(reason)
        if len(self._readers) + len(self._faults) > _REMEMBERED:
            self._readers, self._faults = {}, {}
        try:
            found = self._call("GET", f"/schemas/{'guids' if frame[0] else 'ids'}/{_id(frame)}")
            imports = self._imports(found, MAX_NESTING)
            reader = make_reader(found.get("schemaType") or "AVRO", found["schema"], imports)
        except CordstreamError as error:
            if not isinstance(error, InputError):
                raise
            reason = f"the schema {_id(frame)}: {error}"
        except Exception as error:  # from the libraries that compile schemas
            reason = f"the schema {_id(frame)} cannot be used: {shorten(str(error), 200)}"
        else:
            self._readers[frame] = reader
            return reader
        self._faults[frame] = time.monotonic() + _REMEMBER_FAULT_S, reason
        raise InputError(reason)

    def _imports(self, schema: dict[str, Any], depth: int) -> dict[str, str]:
        found: dict[str, str] = {}
        for one in (schema.get("references") or ()) if depth else ():
            subject, version = (quote(str(one[key]), safe="") for key in ("subject", "version"))
            other = self._call("GET", f"/subjects/{subject}/versions/{version}")
            found |= self._imports(other, depth - 1) | {one["name"]: other["schema"]}
        return found

    def frame_for(self, subject: str, avro_schema: object) -> bytes:
        """Register a schema, which changes nothing if it is there already."""
        if subject not in self._registered:
            path = f"/subjects/{quote(subject, safe='')}/versions"
            number = self._call("POST", path, {"schema": json.dumps(avro_schema)})["id"]
            self._registered[subject] = b"\0" + int(number).to_bytes(4)
        return self._registered[subject]

    def _call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """Only the registry's own word that it lacks a schema is a fault of a message."""
        try:
            response = self._pool.request(method, self._url + path, json=body)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = getattr(error, "reason", error)
            raise RegistryError(f"no answer from the schema registry: {cause}") from None
        try:
            answer = msgspec.json.decode(response.data, type=dict[str, Any])
        except msgspec.DecodeError:
            answer = {}
        if response.status == 200 and ("id" in answer or "schema" in answer):
            return answer
        if response.status == 404 and answer.get("error_code", 0) > 40400 and method == "GET":
            raise InputError("the registry does not have it")
        if response.status in (400, 404) and "/guids/" in path:  # an older registry has no such ids
            with suppress(InputError):
                self._call("GET", "/schemas/ids/1")
            raise InputError("the registry does not have it")
        detail = shorten(answer.get("message", response.reason), 200)
        raise RegistryError(f"the schema registry answered {response.status} to {path}: {detail}")


def _id(frame: bytes) -> str:
    if frame[0]:
        return str(uuid.UUID(bytes=frame[1:].ljust(16)))
    return str(int.from_bytes(frame[1:], signed=True))
