"""Every route of the HTTP API."""

from typing import Any

import msgspec

from cordstream.clock import wall_ms
from cordstream.model.model import score
from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.status import Status
from cordstream.views import documents
from cordstream.views.lookups import Found, explain, list_members
from cordstream.web import shapes
from cordstream.web.assets import asset
from cordstream.web.backend import Backend
from cordstream.web.exchange import NO_CONTENT, Request, Response, headers_for
from cordstream.web.openapi import openapi_document
from cordstream.web.routing import Router
from cordstream.wire.ads import to_gam, to_openrtb
from cordstream.wire.memberships import Membership, to_messages

route = Router()
_LOOKUP_BYTES = 8 * 2**20
_INLINE_LOOKUPS = 2000  # a larger batch would hold up the single lookups


def _present(
    backend: Backend, membership: Membership, ranks: Any, scaled_from: int, view: shapes.View
) -> Any:
    state, settings = backend.state, backend.settings
    if view.format == "gam":
        return to_gam(membership, settings.min_weight)
    if view.format == "openrtb":
        names = documents.segment_names(state)
        return to_openrtb(
            membership,
            lambda i: names.get(i, ""),
            settings.provider,
            settings.segtax,
            settings.min_weight,
        )
    if view.explain:
        explanation = explain(state, state.model, ranks, scaled_from)
        return msgspec.to_builtins(membership) | {"explain": explanation}
    return membership


@route("GET /v1/users/{id}", "read", shapes.AnyView, query=shapes.View, is_lookup=True)
async def get_user(backend: Backend, request: Request) -> Any:
    """A user's membership under the model in use."""
    view = request.query(shapes.View)
    found = Found(backend.state, [request.item])
    record = found.records[0]
    return _present(backend, found.one(0), record["levels"], record["scaled_from"], view)


@route("DELETE /v1/users/{id}", "write")
async def erase_user(backend: Backend, request: Request) -> Any:
    """Erase a user. A later profile brings them back."""
    await backend.order("erase", user=request.item)
    return NO_CONTENT


@route("PUT /v1/suppressions/{id}", "write")
async def suppress_user(backend: Backend, request: Request) -> Any:
    """Erase a user, and ignore their later profiles."""
    await backend.order("erase", user=request.item, suppress=True)
    return NO_CONTENT


@route("DELETE /v1/suppressions/{id}", "write")
async def allow_user(backend: Backend, request: Request) -> Any:
    """End a suppression."""
    await backend.order("erase", user=request.item, suppress=False)
    return NO_CONTENT


@route("POST /v1/lookup", "read", shapes.Results, body=shapes.Lookup, is_lookup=True)
async def lookup(backend: Backend, request: Request) -> Any:
    """Many users' memberships, in order; null for an unknown user."""
    users = (await request.document(shapes.Lookup, _LOOKUP_BYTES)).users
    if len(users) > MAX_BATCH:
        raise RequestError(413, f"a request may name up to {MAX_BATCH:,} users")
    large = len(users) > _INLINE_LOOKUPS
    found = await backend.view(Found, users) if large else Found(backend.state, users)
    if found.elsewhere.any():
        raise found.refusal()
    return shapes.Results(found.memberships)


@route("POST /v1/score", "read", shapes.AnyView, body=shapes.Score, query=shapes.View)
async def score_profile(backend: Backend, request: Request) -> Any:
    """The membership of a profile, which is not stored."""
    view = request.query(shapes.View)
    body = await request.document(shapes.RawScore, MAX_MESSAGE_BYTES)
    message = request.encoder({"levels": body.levels})
    batch, rejected = backend.decoder.decode([message], wall_ms(), [b"-"])
    if rejected:
        raise RequestError(422, rejected[0].reason)
    with backend.state.snapshot():
        [membership] = to_messages([body.user], score(backend.state.model, batch.levels))  # type: ignore[arg-type]
    return _present(backend, membership, batch.levels[0], 0, view)


@route("POST /v1/profiles", "write", shapes.Receipt, body=list[shapes.Profile])
async def ingest(backend: Backend, request: Request) -> Any:
    """Take profiles, as an array or as JSON lines. Answers once the accepted ones are durable."""
    media_type = request.media_type
    with backend.room(request.length(MAX_BODY_BYTES)):
        body = await request.body(MAX_BODY_BYTES)
        return await backend.send("ingest", body=body, media_type=media_type)


@route("GET /v1/segments", "read", shapes.Segments)
async def get_segments(backend: Backend, _request: Request) -> Any:
    """The segments of the model in use."""
    return await backend.view(documents.describe_segments)


@route("GET /v1/segments/{id}/members", "read", shapes.Members, query=shapes.MemberQuery)
async def get_members(backend: Backend, request: Request) -> Any:
    """A page of a segment's members. Pass `next` as `cursor` until it is null."""
    query = request.query(shapes.MemberQuery)
    wanted = request.number(), query.min_weight, query.core, int(query.cursor, 16), query.limit
    return await backend.view(list_members, *wanted)


@route("PUT /v1/segments/{id}/name", "admin", shapes.Named, body=shapes.Name)
async def rename_segment(backend: Backend, request: Request) -> Any:
    """Name a segment; null gives its automatic name back."""
    name = (await request.document(shapes.Name, MAX_MESSAGE_BYTES)).name
    return await backend.order("rename", segment=request.number(), name=name)


@route("GET /v1/schema", "read", shapes.Topics)
async def get_schema(backend: Backend, _request: Request) -> Any:
    """The topics and their levels."""
    return documents.describe_schema(backend.state)


@route("GET /v1/map", "read", shapes.Map)
async def get_map(backend: Backend, _request: Request) -> Any:
    """The self-organising map, with each cell's distance from its neighbours."""
    return await backend.view(documents.describe_map)


@route("POST /v1/map/preview", "admin", shapes.Comparison, body=shapes.Cells)
async def preview_cells(backend: Backend, request: Request) -> Any:
    """The segments that these map cells would grow into. Nothing changes."""
    cells = (await request.document(shapes.Cells, MAX_MESSAGE_BYTES)).cells
    return await backend.order("preview", cells=cells)


@route("POST /v1/map/apply", "admin", shapes.Version, body=shapes.Cells)
async def apply_cells(backend: Backend, request: Request) -> Any:
    """Publish segments grown from these cells. They stay about their cells until unpinned."""
    cells = (await request.document(shapes.Cells, MAX_MESSAGE_BYTES)).cells
    return await backend.order("refine", cells=cells)


@route("POST /v1/refine", "admin", shapes.Version)
async def refine(backend: Backend, _request: Request) -> Any:
    """Refine over all that has been accepted. The version stays unless a change pays."""
    return await backend.order("refine")


@route("GET /v1/models", "read", shapes.History)
async def get_models(backend: Backend, _request: Request) -> Any:
    """The kept models, the lineage of segments, and their sizes at each refinement."""
    return await backend.view(documents.describe_history)


@route("GET /v1/models/{id}/comparison", "admin", shapes.Comparison)
async def compare_model(backend: Backend, request: Request) -> Any:
    """A kept model's segments, and how many of today's users it would move."""
    return await backend.order("compare", version=request.number())


@route("POST /v1/models/{id}/pin", "admin", shapes.Version)
async def pin_model(backend: Backend, request: Request) -> Any:
    """Hold on to a model. Pinning an older one rolls back, under a new version."""
    return await backend.order("pin", version=request.number())


@route("DELETE /v1/pin", "admin", shapes.Version)
async def unpin(backend: Backend, _request: Request) -> Any:
    """Let refinement, and the configured k, take over again."""
    return await backend.order("unpin")


@route("POST /v1/expiry/resume", "admin")
async def resume_expiry(backend: Backend, _request: Request) -> Any:
    """Declare this node's clock right, after a jump has paused expiry."""
    await backend.order("resume_expiry")
    return NO_CONTENT


@route("GET /v1/status", "read", Status)
async def get_status(backend: Backend, _request: Request) -> Any:
    """This node's users, model, backlog and summary."""
    return await backend.ask("status")


@route("GET /v1/health", "read", shapes.Health)
async def get_health(backend: Backend, _request: Request) -> Any:
    """The last quarter of an hour, and the latest rejected messages."""
    return await backend.ask("health")


@route("GET /metrics", "open", "text/plain")
async def get_metrics(backend: Backend, _request: Request) -> Any:
    """Prometheus metrics. They name no user, topic or segment."""
    await backend.report()
    media_type = "text/plain; version=0.0.4; charset=utf-8"
    return Response(200, headers_for(media_type), await backend.ask("metrics"))


@route("GET /healthz", "open", shapes.Probe)
async def get_liveness(_backend: Backend, _request: Request) -> Any:
    """200 while the process lives."""
    return shapes.Probe("ok")


@route("GET /readyz", "open", shapes.Probe)
async def get_readiness(backend: Backend, _request: Request) -> Any:
    """200 when the node has caught up and can do its work; else 503, with what it waits for."""
    status = await backend.ask("status")
    if not status["ready"]:
        raise RequestError(503, f"waiting for {status['waiting_for']}")
    return shapes.Probe("ready")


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
