"""The routes of the HTTP API, beside those that commands declare for themselves."""

from typing import Any

import msgspec

from cordstream.clock import wall_ms
from cordstream.commands.definitions import (
    CheckLoop,
    GetStatus,
    Ingest,
    IngestEvents,
    Receipt,
    RenderMetrics,
)
from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.segments import Segments
from cordstream.schema.topics import Schema
from cordstream.views.explanations import Explained, Subject, explained
from cordstream.views.history import History, describe_history
from cordstream.views.map import Map, describe_map
from cordstream.views.members import Members, list_members
from cordstream.views.segments import describe_segments
from cordstream.web import requests
from cordstream.web.assets import asset
from cordstream.web.backend import Backend
from cordstream.web.command_routes import add_command_routes
from cordstream.web.exchange import Request, Response, headers_for
from cordstream.web.openapi import openapi_document
from cordstream.web.routing import route
from cordstream.wire.ads import OpenRtbData
from cordstream.wire.memberships import to_messages

_LOOKUP_BYTES = 8 * 2**20
_INLINE_LOOKUPS = 2000  # a larger batch would hold up the single lookups
_ANY_VIEW = (Explained, OpenRtbData, dict[str, list[str]])


class Results(msgspec.Struct):
    results: list[Any]  # each as `GET /v1/users/{id}` gives it, or null


class Probe(msgspec.Struct):
    status: str


@route("GET /v1/users/{id}", "read", _ANY_VIEW, query=requests.View, is_lookup=True)
async def get_user(backend: Backend, request: Request) -> Any:
    """A user's membership under the model in use."""
    view = request.query(requests.View)
    found = backend.find([request.item])
    return backend.presenter.present(found.one(0), found.records[0], view)


@route(
    "POST /v1/lookup", "read", Results, body=requests.Lookup, query=requests.View, is_lookup=True
)
async def lookup(backend: Backend, request: Request) -> Any:
    """Many users' memberships, in order; null for an unknown user."""
    users = (await request.document(requests.Lookup, _LOOKUP_BYTES)).users
    if len(users) > MAX_BATCH:
        raise RequestError(413, f"a request may name up to {MAX_BATCH:,} users")
    view = request.query(requests.View)
    if len(users) > (_INLINE_LOOKUPS if view == requests.View() else 10):
        return Results(await backend.view(backend.present_many, users, view))
    return Results(backend.present_many(backend.state, users, view))


@route("POST /v1/score", "read", _ANY_VIEW, body=requests.Score, query=requests.View)
async def score_profile(backend: Backend, request: Request) -> Any:
    """The membership of a profile, which is not stored."""
    view = request.query(requests.View)
    body = await request.document(requests.RawScore, MAX_MESSAGE_BYTES)
    message = request.encoder({"levels": body.levels})
    with backend.state.reading():
        batch, rejected = backend.decoder.decode([message], wall_ms(), [b"someone"])
        if rejected:
            raise RequestError(422, rejected[0].reason)
        state, records = backend.state, backend.state.layout.users(batch, wall_ms()).records
        scored = state.memberships(state.scored(records, wall_ms()))
        [membership] = to_messages([body.user], scored)  # type: ignore[arg-type]
    if view.explain and view.format == "membership":  # it was never seen
        return explained(state, membership, Subject(batch.levels[0]))
    return backend.presenter.present(membership, records[0], view)


@route("POST /v1/profiles", "write", Receipt, body=list[requests.Profile])
async def ingest(backend: Backend, request: Request) -> Any:
    """Take profiles, as an array or as JSON lines. Answers once the accepted ones are durable."""
    media_type = request.media_type
    return await backend.send(Ingest(await request.body(MAX_BODY_BYTES), media_type))


@route("POST /v1/events", "write", Receipt, body=list[dict[str, Any]])
async def ingest_events(backend: Backend, request: Request) -> Any:
    """Take clicks, as an array, JSON lines or `{"batch": [...]}`. Answers once they are durable."""
    media_type = request.media_type
    return await backend.send(IngestEvents(await request.body(MAX_BODY_BYTES), media_type))


@route("GET /v1/segments", "read", Segments)
async def get_segments(backend: Backend, _request: Request) -> Any:
    """The segments of the model in use."""
    return await backend.view(describe_segments)


@route("GET /v1/segments/{id}/members", "read", Members, query=requests.MemberQuery)
async def get_members(backend: Backend, request: Request) -> Any:
    """A page of a segment's members. Pass `next` as `cursor` until it is null."""
    query = request.query(requests.MemberQuery)
    wanted = request.number(), query.min_weight, query.core, int(query.cursor, 16), query.limit
    return await backend.view(list_members, *wanted)


@route("GET /v1/schema", "read", Schema)
async def get_schema(backend: Backend, _request: Request) -> Any:
    """The topics and their levels."""
    with backend.state.reading():
        return backend.state.schema


@route("GET /v1/map", "read", Map)
async def get_map(backend: Backend, _request: Request) -> Any:
    """The self-organising map, with each cell's distance from its neighbours."""
    return await backend.view(describe_map)


@route("GET /v1/models", "read", History)
async def get_models(backend: Backend, _request: Request) -> Any:
    """The kept models, the lineage of segments, and their sizes at each refinement."""
    return await backend.view(describe_history)


add_command_routes(route)


@route("GET /metrics", "open", "text/plain")
async def get_metrics(backend: Backend, _request: Request) -> Any:
    """Prometheus metrics. They name no user, topic or segment."""
    await backend.report()
    media_type = "text/plain; version=0.0.4; charset=utf-8"
    return Response(200, headers_for(media_type), await backend.send(RenderMetrics()))


@route("GET /healthz", "open", Probe)
async def get_liveness(backend: Backend, _request: Request) -> Any:
    """200 while the daemon's loop turns, whether or not Kafka and the disk work."""
    if stuck := await backend.send(CheckLoop()):
        raise RequestError(503, f"waiting for {stuck}")
    return Probe("ok")


@route("GET /readyz", "open", Probe)
async def get_readiness(backend: Backend, _request: Request) -> Any:
    """200 when the node has caught up and can do its work; else 503, with what it waits for."""
    status = await backend.send(GetStatus())
    if not status.ready:
        raise RequestError(503, f"waiting for {status.waiting_for}")
    return Probe("ready")


@route("GET /openapi.json", "open", dict)
async def get_openapi(_backend: Backend, _request: Request) -> Any:
    """This API, in OpenAPI 3.1."""
    return openapi_document(route.routes)


@route("GET /", "open", "text/html")
async def get_dashboard(_backend: Backend, _request: Request) -> Any:
    """The dashboard. It asks for a token if the daemon has them."""
    return asset("index.html")


@route("GET /static/{id}", "open", "*/*")
async def get_asset(_backend: Backend, request: Request) -> Any:
    """The dashboard's files."""
    return asset(request.item)
