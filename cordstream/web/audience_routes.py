"""The routes for audiences and campaigns."""

from typing import Any

from cordstream.audiences.editing import check_brief
from cordstream.commands.definitions import EstimateAudience, IngestOutcomes, PutAudience, Receipt
from cordstream.schema.audiences import Audiences, AudienceView, Brief, Estimate
from cordstream.schema.limits import MAX_BODY_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.outcomes import Campaign, Campaigns, Ranking
from cordstream.views.audiences import describe_audience, describe_audiences, estimate_rule
from cordstream.views.campaigns import describe_campaign, describe_campaigns
from cordstream.views.members import Members, list_audience
from cordstream.web import requests
from cordstream.web.backend import Backend
from cordstream.web.exchange import Request
from cordstream.web.routing import route
from cordstream.wire.outcomes import Outcome


@route("GET /v1/audiences", "read", Audiences)
async def get_audiences(backend: Backend, _request: Request) -> Any:
    """The audiences, with their sizes and any problems."""
    return await backend.view(describe_audiences)


@route("POST /v1/audiences/estimate", "read", Estimate, body=Brief)
async def estimate_audience(backend: Backend, request: Request) -> Any:
    """The reach of a rule or a lookalike, and its overlaps. Nothing is stored."""
    check_brief(brief := await request.document(Brief, MAX_BODY_BYTES))
    if brief.rule is not None:
        return await backend.view(estimate_rule, brief.rule)
    return await backend.send(EstimateAudience(brief))


@route("GET /v1/audiences/{id}/members", "read", Members, query=requests.PageQuery)
async def get_audience_members(backend: Backend, request: Request) -> Any:
    """A page of an audience's members. Pass `next` as `cursor` until it is null."""
    query = request.query(requests.PageQuery)
    wanted = request.item, query.core, int(query.cursor, 16), query.limit
    return await backend.view(list_audience, *wanted)


@route("GET /v1/audiences/{id}", "read", AudienceView)
async def get_audience(backend: Backend, request: Request) -> Any:
    """One audience."""
    return await backend.view(describe_audience, request.item)


@route("PUT /v1/audiences/{id}", "admin", AudienceView, body=Brief)
async def put_audience(backend: Backend, request: Request) -> Any:
    """Define an audience, or define it anew: by a `rule`, or by `seeds` and a `reach`."""
    brief = await request.document(Brief, MAX_BODY_BYTES)
    return await backend.send(PutAudience(request.item, brief))


@route("POST /v1/outcomes", "write", Receipt, body=list[Outcome])
async def ingest_outcomes(backend: Backend, request: Request) -> Any:
    """Take impressions, clicks and conversions. Answers once they are durable."""
    media_type = request.media_type
    return await backend.send(IngestOutcomes(await request.body(MAX_BODY_BYTES), media_type))


@route("GET /v1/campaigns", "read", Campaigns)
async def get_campaigns(backend: Backend, _request: Request) -> Any:
    """Each campaign's totals."""
    return await backend.view(describe_campaigns)


@route("GET /v1/campaigns/{id}", "read", Campaign)
async def get_campaign(backend: Backend, request: Request) -> Any:
    """A campaign's rate, interval and lift in each segment and audience."""
    return await backend.view(describe_campaign, request.item)


@route("POST /v1/rank", "read", Ranking, body=requests.Rank, is_lookup=True)
async def rank(backend: Backend, request: Request) -> Any:
    """Campaigns in order of how likely this user is to click on them."""
    wanted = await request.document(requests.Rank, MAX_MESSAGE_BYTES)
    return backend.ranker.rank(backend.find([wanted.user]), wanted.campaigns)
