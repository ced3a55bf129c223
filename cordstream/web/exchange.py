"""One request and its response, over granian's RSGI."""

from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from cordstream.schema.errors import RequestError
from cordstream.web.bodies import BodyBudget
from cordstream.wire.bodies import JSON, MSGPACK, NDJSON

Headers = list[tuple[str, str]]

_MEDIA_TYPES = {
    **dict.fromkeys((JSON, "", "application/x-www-form-urlencoded", "text/plain"), JSON),  # curl -d
    **dict.fromkeys((MSGPACK, "application/x-msgpack", "application/vnd.msgpack"), MSGPACK),
    **dict.fromkeys((NDJSON, "application/jsonl"), NDJSON),
}
_encode_json, _encode_msgpack = msgspec.json.Encoder().encode, msgspec.msgpack.Encoder().encode


def headers_for(media_type: str) -> Headers:
    return [
        ("content-type", media_type),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
    ]


_JSON_HEADERS, _MSGPACK_HEADERS = headers_for(JSON), headers_for(MSGPACK)
_PROBLEM_HEADERS = {
    401: [("www-authenticate", "Bearer")],
    408: [("connection", "close")],
    429: [("retry-after", "1")],
    503: [("retry-after", "1")],
}


class Response(NamedTuple):
    status: int
    headers: Headers
    body: bytes


class Problem(msgspec.Struct):
    """What went wrong, as RFC 9457 describes it."""

    type: str
    title: str
    status: int
    detail: str


NO_CONTENT = Response(204, [], b"")


def respond(document: object, request_headers: Any) -> tuple[int, Headers, bytes]:
    if "msgpack" in (request_headers.get("accept") or ""):
        return 200, _MSGPACK_HEADERS, _encode_msgpack(document)
    return 200, _JSON_HEADERS, _encode_json(document)


def problem(status: int, detail: str) -> Response:
    document = Problem("about:blank", HTTPStatus(status).phrase, status, detail)
    headers = headers_for("application/problem+json") + _PROBLEM_HEADERS.get(status, [])
    return Response(status, headers, _encode_json(document))


class Request:
    __slots__ = ("_budget", "_protocol", "_scope", "headers", "item")

    def __init__(self, scope: Any, protocol: Any, item: str, budget: BodyBudget) -> None:
        self._scope, self._protocol, self._budget = scope, protocol, budget
        self.headers = scope.headers
        self.item = item  # the path's `{id}`, decoded

    def query[T](self, kind: type[T]) -> T:
        if not (text := self._scope.query_string):
            return kind()
        try:
            return msgspec.convert(
                dict(parse_qsl(text, keep_blank_values=True)), kind, strict=False
            )
        except msgspec.ValidationError as error:
            raise RequestError(400, f"bad query: {error}") from None

    def number(self) -> int:
        if not (self.item.isascii() and self.item.isdigit() and len(self.item) < 10):
            raise RequestError(404, "an id or a version is a whole number")
        return int(self.item)

    @property
    def media_type(self) -> str:
        given = (self.headers.get("content-type") or "").partition(";")[0].strip().lower()
        if given not in _MEDIA_TYPES:
            raise RequestError(415, f"send {JSON}, {NDJSON} or {MSGPACK}")
        return _MEDIA_TYPES[given]

    def encoder(self, document: object) -> bytes:
        """In the format of the request's own body."""
        return (_encode_msgpack if self.media_type == MSGPACK else _encode_json)(document)

    async def body(self, most: int) -> bytes:
        if self.headers.get("content-encoding") not in (None, "identity"):
            raise RequestError(415, "compressed bodies are not taken")
        if int(self.headers.get("content-length") or 0) > most:
            raise RequestError(413, f"the body may be up to {most:,} bytes")
        return await self._budget.read(self, self._protocol, most)

    async def document[T](self, kind: type[T], most: int) -> T:
        decode: Any = msgspec.msgpack.decode if self.media_type == MSGPACK else msgspec.json.decode
        try:
            document: T = decode(await self.body(most), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RequestError(400, f"bad body: {error}") from None
        return document
