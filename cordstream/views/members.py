"""The members of a segment or an audience, a page at a time."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from cordstream.audiences.matching import Matcher, Scored
from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.schema.errors import RequestError, shorten
from cordstream.schema.memberships import WHOLE, targeted
from cordstream.store.reader import Reader

_SCANNED_PER_PAGE = 100_000
Judge = Callable[[Scored], tuple[Array, Array, Array]]
"""Says of each user whether they are listed, their weight, and whether they are core."""


class Member(Struct):
    user: str
    weight: float
    core: bool


class Members(Struct):
    model: int
    members: list[Member]
    next: str | None


def list_members(
    state: Reader, segment: int, min_weight: float | None, core_only: bool, cursor: int, limit: int
) -> Members:
    """Without a `min_weight`, the members are those whom the ad formats put in the segment."""

    def judge(users: Scored) -> tuple[Array, Array, Array]:
        rows, first = users.rows, users.rows["first"] == segment
        weights = np.where(first, rows["weight"], WHOLE - rows["weight"]) / WHOLE
        if min_weight is None:
            listed = (targeted(rows, state.serving.min_weight) == segment).any(axis=1)
        else:
            listed = (first | (rows["second"] == segment)) & (weights >= min_weight)
        return listed, weights, (rows["core"] == 1) & first

    with state.reading():
        if state.model is None or segment not in state.model.ids:
            raise RequestError(404, f"there is no segment {segment}")
        return _page(state, judge, core_only, cursor, limit)


def list_audience(state: Reader, id: str, core_only: bool, cursor: int, limit: int) -> Members:
    """One that is too small to be served lists nobody."""
    with state.reading():
        if (audience := state.catalogue.audiences.get(id)) is None:
            raise RequestError(404, f"there is no audience {shorten(id)}")
        matcher = Matcher({id: audience}, state.schema, state.model, state.serving.min_weight)

        def judge(users: Scored) -> tuple[Array, Array, Array]:
            return matcher.members(users)[0] == 1, np.ones(len(users.rows)), users.rows["core"] == 1

        return _page(
            state, judge, core_only, cursor if audience.served else state.addresses.end, limit
        )


def _page(state: Reader, judge: Judge, core_only: bool, cursor: int, limit: int) -> Members:
    """In order of address. It may be short, even empty; the last has no `next`."""
    if len(state.serving.served) < state.layout.homes:
        raise RequestError(
            421, "this node holds only some users; ask a replica (`cordstream serve`)"
        )
    members: list[Member] = []
    scanned, end = 0, state.addresses.end
    while cursor < end and len(members) < limit and scanned < _SCANNED_PER_PAGE:
        users, cursor = state.read(cursor)
        scanned += len(users)
        users = users.where(state.alive(users.records))
        listed, weights, core = judge(state.scored(users.records, wall_ms()))
        rows = np.flatnonzero(listed & (core | (not core_only)))
        addresses = state.addresses.of(users.records)
        rows, room = rows[np.argsort(addresses[rows])], limit - len(members)
        if len(rows) > room:
            rows, cursor = rows[:room], int(addresses[rows[room]])
        columns = users.ids[rows].strings(), weights[rows].tolist(), core[rows].tolist()
        members += map(Member, *columns, strict=True)
    return Members(state.catalogue.version, members, f"{cursor:x}" if cursor < end else None)
