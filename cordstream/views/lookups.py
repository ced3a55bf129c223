"""Users' memberships under the model in use, from a state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.model.model import Model, score
from cordstream.schema.errors import RequestError
from cordstream.schema.memberships import WHOLE, Memberships
from cordstream.schema.texts import Texts
from cordstream.schema.topics import UNKNOWN
from cordstream.store.reader import Reader
from cordstream.wire.memberships import Membership, to_messages

_DECIDING_TOPICS = 5
_SCANNED_PER_PAGE = 100_000


class Found:
    """Some users' records and memberships, as of one moment."""

    def __init__(self, state: Reader, users: Sequence[str]) -> None:
        with state.snapshot():
            keys = state.layout.identities(Texts.of(users))
            self.records = state.find_in_snapshot(keys)
            self.model, self.catalogue, served = state.model, state.catalogue, state.facts.served
            self.elsewhere = np.zeros(len(users), bool)
            if len(served) < state.layout.homes:
                self.elsewhere = ~np.isin(state.layout.home(keys), served)
        alive, lease_ms = state.alive(self.records), state.facts.lease_ms
        self._unsure = not served or (lease_ms is not None and lease_ms < wall_ms())
        if self._unsure:  # a user who is not here may by now be with another worker
            self.elsewhere |= ~alive
        scored = score(
            self.model, np.ascontiguousarray(self.records["levels"]), self.records["scaled_from"]
        )
        messages = to_messages(list(users), scored)
        self.memberships = [
            m if here else None for m, here in zip(messages, alive.tolist(), strict=True)
        ]

    def refusal(self) -> RequestError:
        """For a user whose home is not here, of whom this node cannot say that they are unknown."""
        if self._unsure:
            return RequestError(503, "this node is restoring its users, or has lost its group")
        return RequestError(
            421, "another worker holds this user; ask a replica (`cordstream serve`)"
        )

    def one(self, index: int) -> Membership:
        if self.elsewhere[index]:
            raise self.refusal()
        if (membership := self.memberships[index]) is None:
            raise RequestError(404, "no such user")
        return membership


def explain(state: Reader, model: Model | None, ranks: Array, scaled_from: int) -> dict[str, Any]:
    """A profile, its distances, and the topics that put it nearer its first segment."""
    explanation: dict[str, Any] = {"profile": state.schema.describe(ranks.tolist())}
    if model is None or (ranks == UNKNOWN).all():
        return explanation | {"distances": [], "topics": [], "tiers": []}
    levels, geometry = np.ascontiguousarray(ranks[None]), model.geometry
    nearest, known = model.scorer(levels), np.flatnonzero(ranks != UNKNOWN)
    which = nearest.which[0][nearest.which[0] >= 0]
    # With one segment, the runner-up is the whole audience.
    rivals = np.vstack([model.centroids[which], geometry.audience])[:2]
    costs = geometry.costs(rivals)[:, geometry.lowest[known] + ranks[known]]
    margins, tiers = costs[1] - costs[0], model.tiers_of(levels, np.array([scaled_from]))
    weights = (tiers.first_weight[0], 1 - tiers.first_weight[0])
    return explanation | {
        "distances": [
            {
                "id": model.ids[i],
                "name": state.catalogue.name(model, model.ids[i]),
                "distance": round(float(distance), 4),
            }
            for i, distance in zip(which, nearest.distance[0], strict=False)
        ],
        "topics": [
            {
                "topic": state.schema.names[known[i]],
                "level": state.schema.topics[known[i]].levels[ranks[known[i]]],
                "margin": round(float(margins[i]), 4),
            }
            for i in np.argsort(-np.abs(margins), kind="stable")[:_DECIDING_TOPICS]
        ],
        "tiers": [
            {"id": int(tier) + 1, "weight": round(float(weight), 4)}
            for tier, weight in zip(tiers.which[0], weights, strict=True)
            if tier >= 0
        ],
    }


def list_members(
    state: Reader, segment: int, min_weight: float | None, core_only: bool, cursor: int, limit: int
) -> dict[str, Any]:
    """One page, in order of address. It may be short, even empty; the last has no `next`.

    Without a `min_weight`, the members are those whom the ad formats put in the segment.
    """
    with state.snapshot():
        model, end = state.model, state.addresses.end
    if model is None or segment not in model.ids:
        raise RequestError(404, f"there is no segment {segment}")
    if len(state.facts.served) < state.layout.homes:
        raise RequestError(
            421, "this node holds only some users; ask a replica (`cordstream serve`)"
        )
    members: list[dict[str, Any]] = []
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
            first | (weights >= state.facts.min_weight)
            if min_weight is None
            else weights >= min_weight
        )
        rows = np.flatnonzero(listed & (core | (not core_only)))
        addresses = state.addresses.of(users.records)
        rows, room = rows[np.argsort(addresses[rows])], limit - len(members)
        if len(rows) > room:
            rows, cursor = rows[:room], int(addresses[rows[room]])
        columns = users.ids[rows].strings(), weights[rows].tolist(), core[rows].tolist()
        members += [{"user": u, "weight": w, "core": c} for u, w, c in zip(*columns, strict=True)]
    return {
        "model": model.version,
        "members": members,
        "next": f"{cursor:x}" if cursor < end else None,
    }


def _weights_in(scored: Memberships, segment: int) -> Array:
    """-1 for those who are not members."""
    rows = scored.rows
    second = np.where(rows["second"] == segment, (WHOLE - rows["weight"]) / WHOLE, -1)
    return np.where(rows["first"] == segment, rows["weight"] / WHOLE, second)
