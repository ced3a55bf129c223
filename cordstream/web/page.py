"""The listener for readers' browsers: `/v1/page`, the tag, and nothing else."""

from importlib.resources import files
from typing import Any

import msgspec

from cordstream.config.sections import PageSettings
from cordstream.logs import Throttled
from cordstream.records.record import IS_DEVICE
from cordstream.store.reader import Reader
from cordstream.views.lookups import Found
from cordstream.web.app import Arrival, send
from cordstream.web.cookies import Cookies
from cordstream.web.exchange import Headers, Response, headers_for, problem
from cordstream.web.launch import Launch
from cordstream.web.page_limits import RateLimit
from cordstream.web.presenting import Presenter
from cordstream.wire.ads import OpenRtbSegment, to_gam
from cordstream.wire.memberships import Membership

_EMPTY = b'{"gam":{},"openrtb":[]}'
_PRIVATE = [
    ("content-type", "application/json"),
    ("cache-control", "private, no-store"),
    ("vary", "Origin, Cookie, Sec-GPC"),
    ("x-content-type-options", "nosniff"),
]
_TAG_HEADERS = [
    ("content-type", "text/javascript; charset=utf-8"),
    ("cache-control", "public, max-age=3600, stale-while-revalidate=86400"),
    ("x-content-type-options", "nosniff"),
]
_KEPT_BODIES = 50_000


class PageApp:
    def __init__(self, launch: Launch, settings: PageSettings) -> None:
        self._launch, self._state = launch, Reader(launch.folder)
        self._cookies, self._limit = (
            Cookies(settings, launch.ids_are_addresses),
            RateLimit(settings),
        )
        self._tag = Response(200, _TAG_HEADERS, (files(__package__) / "tag.js").read_bytes())
        self._headers: dict[str | None, Headers] = {None: _PRIVATE}
        for origin in settings.origins:
            self._headers[origin] = [
                *_PRIVATE,
                ("access-control-allow-origin", origin),
                ("access-control-allow-credentials", "true"),
            ]
        self._presenter = Presenter(self._state, launch.http, launch.iab_topics)
        self._bodies: dict[object, bytes] = {}  # many readers get the same answer
        self._warn = Throttled("pages get empty answers, since the state cannot be read")
        self._answers([("warm the kernels up", False)])

    async def __call__(self, scope: Any, protocol: Any) -> None:
        self.answer_together([(protocol, scope)], 0)

    def answer_together(self, arrivals: list[Arrival], _started: float) -> list[Arrival]:
        waiting, readers, limit = [], [], self._limit
        for protocol, scope in arrivals:
            if scope.path != "/v1/page" or scope.method != "GET" or scope.query_string:
                send(protocol, self._other(scope))
                continue
            headers = scope.headers
            allowed, address = (
                self._headers.get(headers.get("origin")),
                limit.address(scope, headers),
            )
            if not limit.allows(address):
                send(protocol, (429, [*(allowed or _PRIVATE), ("retry-after", "1")], _EMPTY))
            elif allowed and (reader := self._reader(headers, allowed is _PRIVATE)):
                waiting.append((protocol, allowed, address))
                readers.append(reader)
            else:
                send(protocol, (200, allowed or _PRIVATE, _EMPTY))
        for (protocol, allowed, address), body in zip(waiting, self._answers(readers), strict=True):
            if body is _EMPTY:
                limit.missed(address)
            send(protocol, (200, allowed, body))
        return []

    def _other(self, scope: Any) -> Response:
        if scope.path not in ("/v1/page", "/cordstream.js"):
            return problem(404, "no such route")
        if scope.method not in ("GET", "HEAD"):
            return Response(405, [*headers_for("text/plain"), ("allow", "GET")], b"")
        if scope.path == "/cordstream.js":
            return self._tag
        return (
            problem(400, "it takes no parameters")
            if scope.query_string
            else Response(200, _PRIVATE, b"")
        )

    def _reader(self, headers: Any, no_origin: bool) -> tuple[str, bool] | None:
        """A browser names no origin for a page of our own host, nor for another's `<script>`."""
        foreign = no_origin and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or headers.get("sec-gpc") == "1":
            return None
        return self._cookies.read(headers.get("cookie") or "")

    def _answers(self, readers: list[tuple[str, bool]]) -> list[bytes]:
        if not readers:
            return []
        try:
            found = Found(self._state, [user for user, _ in readers], self._launch.pseudonym_key)
        except Exception as error:  # an ad without segments is better than an error in the page
            self._warn(cause=repr(error))
            return [_EMPTY] * len(readers)
        if (
            self._presenter.revision != self._state.serving.revision
            or len(self._bodies) > _KEPT_BODIES
        ):
            self._presenter = Presenter(self._state, self._launch.http, self._launch.iab_topics)
            self._bodies = {}
        devices, levels = (found.records["flags"] & IS_DEVICE).tolist(), found.records["levels"]
        return [
            self._body(membership, ranks) if membership and (is_signed or device) else _EMPTY
            for membership, ranks, device, (_, is_signed) in zip(
                found.memberships, levels, devices, readers, strict=True
            )
        ]

    def _body(self, membership: Membership, ranks: Any) -> bytes:
        membership.user = None
        key = (
            msgspec.msgpack.encode(membership),
            ranks.tobytes() if self._presenter.iab_topics else None,
        )
        if (body := self._bodies.get(key)) is None:
            ours, iab = self._presenter.openrtb(membership), self._presenter.iab(membership, ranks)
            ours.segment = [OpenRtbSegment(one.id) for one in ours.segment]  # a name tells levels
            entries = [entry for entry in (ours, iab) if entry.segment]
            answer = {"gam": to_gam(membership, self._launch.http.min_weight), "openrtb": entries}
            body = self._bodies[key] = msgspec.json.encode(answer)
        return body
