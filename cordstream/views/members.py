"""The members of a segment, a page at a time."""

import numpy as np
from msgspec import Struct

from cordstream.compiled import Array
from cordstream.schema.errors import RequestError
from cordstream.schema.memberships import WHOLE, Memberships
from cordstream.store.reader import Reader

_SCANNED_PER_PAGE = 100_000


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
    """One page, in order of address. It may be short, even empty; the last has no `next`.

    Without a `min_weight`, the members are those whom the ad formats put in the segment.
    """
    with state.reading():
        model, end = state.model, state.addresses.end
    if model is None or segment not in model.ids:
        raise RequestError(404, f"there is no segment {segment}")
    if len(state.serving.served) < state.layout.homes:
        raise RequestError(
            421, "this node holds only some users; ask a replica (`cordstream serve`)"
        )
    members: list[Member] = []
    scanned = 0
    while cursor < end and len(members) < limit and scanned < _SCANNED_PER_PAGE:
        users, cursor = state.read(cursor)
        scanned += len(users)
        users = users.where(state.alive(users.records))
        scored = model.score(users.levels)
        weights = _weights_in(scored, segment)
        first = scored.rows["first"] == segment
        core = (scored.rows["core"] == 1) & first
        listed = (
            first | (weights >= state.serving.min_weight)
            if min_weight is None
            else weights >= min_weight
        )
        rows = np.flatnonzero(listed & (core | (not core_only)))
        addresses = state.addresses.of(users.records)
        rows, room = rows[np.argsort(addresses[rows])], limit - len(members)
        if len(rows) > room:
            rows, cursor = rows[:room], int(addresses[rows[room]])
        columns = users.ids[rows].strings(), weights[rows].tolist(), core[rows].tolist()
        members += map(Member, *columns)
    return Members(model.version, members, f"{cursor:x}" if cursor < end else None)


def _weights_in(scored: Memberships, segment: int) -> Array:
    """-1 for those who are not members."""
    rows = scored.rows
    second = np.where(rows["second"] == segment, (WHOLE - rows["weight"]) / WHOLE, -1)
    return np.where(rows["first"] == segment, rows["weight"] / WHOLE, second)
