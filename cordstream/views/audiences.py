"""The audiences that exist, and the reach of one that may not."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cordstream.audiences.matching import Matcher, Scored
from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue
from cordstream.schema.audiences import (
    Audience,
    Audiences,
    AudienceView,
    Estimate,
    Overlap,
    spell,
)
from cordstream.schema.errors import RequestError, shorten
from cordstream.schema.memberships import targeted
from cordstream.store.reader import Reader

_SAMPLE_USERS, _SAMPLE_BYTES = 100_000, 32 * 2**20
_Z = 1.96


def audience_views(
    catalogue: Catalogue, sizes: Mapping[str, int], problems: Mapping[str, str]
) -> list[AudienceView]:
    return [
        AudienceView(
            id=id,
            name=audience.name,
            users=sizes.get(id, audience.estimated_users),
            counted=id in sizes,
            served=audience.served,
            iab=audience.iab,
            rule=spell(audience.rule) if audience.rule else None,
            lookalike=audience.lookalike,
            problem=problems.get(id),
        )
        for id, audience in catalogue.audiences.items()
    ]


def describe_audiences(state: Reader) -> Audiences:
    with state.reading():
        problems = state.matcher.problems if state.matcher else {}
        views = audience_views(state.catalogue, state.audience_sizes(), problems)
        return Audiences(views, state.serving.least_users)


def describe_audience(state: Reader, id: str) -> AudienceView:
    for view in describe_audiences(state).audiences:
        if view.id == id:
            return view
    raise RequestError(404, f"there is no audience {shorten(id)}")


class Drawn(NamedTuple):
    """Users at random. Each of all the users had the chance `share` of being among them."""

    users: Scored
    share: float


def draw(state: Reader, now_ms: int | None = None) -> Drawn:
    """A user's address is a hash, so those in any range of addresses are a fair sample."""
    now_ms, addresses = now_ms or wall_ms(), state.addresses
    with state.reading():
        if not (homes := state.serving.served):
            raise RequestError(503, "this node is restoring its users")
        wanted = min(_SAMPLE_USERS, _SAMPLE_BYTES // state.layout.dtype.itemsize)
        left = len(homes) * min(wanted / max(state.folded_users() + state.unfolded(), 1), 1)
        parts, share = [], left / state.layout.homes
        for cursor, end in map(addresses.span_of, homes[: int(np.ceil(left))]):
            end, left = cursor + int((end - cursor) * min(left, 1)), left - 1
            while cursor < end:
                stop = min(end, addresses.start(addresses.shard(cursor) + 1))
                users, cursor = state.read(cursor, stop)
                parts.append(users.records[state.alive(users.records, now_ms)].view(np.uint8))
        return Drawn(state.scored(np.concatenate(parts).view(users.records.dtype), now_ms), share)


def members_of(state: Reader, audience: Audience, drawn: Drawn) -> Array:
    matcher = Matcher({"": audience}, state.schema, state.model, state.serving.min_weight)
    return np.flatnonzero(matcher.members(drawn.users)[0])


def estimate(state: Reader, audience: Audience, drawn: Drawn) -> Estimate:
    """The interval is the score interval for a count that was sampled at a known rate."""
    rows, share = members_of(state, audience, drawn), drawn.share
    slack = _Z**2 * (1 - share) / 2
    middle, margin = len(rows) + slack, np.sqrt(slack * (2 * len(rows) + slack))
    inside = drawn.users.take(rows)
    segments, counts = np.unique(
        targeted(inside.rows, state.serving.min_weight), return_counts=True
    )
    model, catalogue = state.model, state.catalogue
    by_segment = [
        Overlap(segment, catalogue.name(model, segment), round(count / share))
        for segment, count in zip(segments.tolist(), counts.tolist(), strict=True)
        if model and segment
    ]
    shared = np.zeros(len(catalogue.audiences))
    if matcher := state.matcher:
        for part in np.array_split(rows, len(rows) // 10_000 + 1):
            shared += matcher.members(drawn.users.take(part)).sum(axis=1)
    by_audience = [
        Overlap(id, other.name, round(count / share))
        for (id, other), count in zip(catalogue.audiences.items(), shared.tolist(), strict=True)
        if count
    ]
    return Estimate(
        users=round(len(rows) / share),
        low=max(round((middle - margin) / share), len(rows)),
        high=round((middle + margin) / share),
        everyone=round(len(drawn.users.records) / share),
        segments=sorted(by_segment, key=lambda overlap: -overlap.users),
        audiences=sorted(by_audience, key=lambda overlap: -overlap.users),
        lookalike=audience.lookalike,
    )


def audience_of_rule(state: Reader, text: str) -> Audience:
    from cordstream.audiences.rules import parse_rule  # lookups do without the parser

    rule = parse_rule(text, state.schema, state.model.ids if state.model else ())
    return Audience(name="", revision=0, rule=rule)


def estimate_rule(state: Reader, text: str) -> Estimate:
    with state.reading():
        return estimate(state, audience_of_rule(state, text), draw(state))
