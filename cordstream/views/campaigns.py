"""How each segment and audience has responded to a campaign, and which to show to a user."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from cordstream.algorithms.rates import interval, shrunk
from cordstream.schema.errors import RequestError, shorten
from cordstream.schema.outcomes import (
    Campaign,
    Campaigns,
    CampaignTotal,
    Ranked,
    Ranking,
    TargetResponse,
)
from cordstream.store.ledger import AUDIENCE, EVERYONE, SEGMENT, Total, read_totals
from cordstream.store.reader import Reader
from cordstream.views.lookups import Found
from cordstream.views.segments import segment_names
from cordstream.wire.memberships import Share

_LEAST_IMPRESSIONS, _LEAST_CLICKS = 100, 5  # for a lift; the clicks may be seen or expected
_PRIOR_IMPRESSIONS = 20  # at the rate of all campaigns, which each campaign starts with


def _response(total: Total) -> dict[str, Any]:
    _, _, impressions, clicks, conversions = total
    low, high = (round(float(end), 6) for end in interval(np.array(clicks), np.array(impressions)))
    rate = round(min(clicks / impressions, 1), 6) if impressions else None
    counts = {"impressions": impressions, "clicks": clicks, "conversions": conversions}
    return counts | {"rate": rate, "low": low, "high": high}


def describe_campaigns(state: Reader) -> Campaigns:
    with state.reading():
        return Campaigns([CampaignTotal(id=row[0], **_response(row)) for row in read_totals(state)])


def describe_campaign(state: Reader, id: str) -> Campaign:
    with state.reading():
        totals, audiences = read_totals(state, id), state.catalogue.audiences
        names: dict[int | str, str] = {**segment_names(state)}  # type: ignore[dict-item]
    if not totals:
        raise RequestError(404, f"there is no campaign {shorten(id)}")
    names |= {key: audience.name for key, audience in audiences.items()}
    whole, *parts = totals  # everyone comes first

    def responses(prefix: str, kind: type[int] | type[str]) -> list[TargetResponse]:
        rows = {
            kind(row[1].removeprefix(prefix)): row for row in parts if row[1].startswith(prefix)
        }
        found = (
            TargetResponse(
                id=key, name=names.get(key), **_response(row), **_lift(row, whole, len(parts))
            )
            for key, row in rows.items()
        )
        return sorted(found, key=lambda response: -response.low)

    return Campaign(
        id=id,
        **_response(whole),
        segments=responses(SEGMENT, int),
        audiences=responses(AUDIENCE, str),
    )


def _lift(part: Total, whole: Total, compared: int) -> dict[str, Any]:
    """A finding must hold although so many targets were compared."""
    (impressions, clicks), overall = part[2:4], min(whole[3] / max(whole[2], 1), 1)
    too_few = impressions < _LEAST_IMPRESSIONS or max(clicks, impressions * overall) < _LEAST_CLICKS
    if too_few or not overall:
        return {"lift": None, "finding": None}
    low, high = interval(np.array(clicks), np.array(impressions), 0.05 / compared)
    finding = "above" if low > overall else "below" if high < overall else None
    return {"lift": round(min(clicks / impressions, 1) / overall, 3), "finding": finding}


class Ranker:
    """Keeps each campaign's expected rates. While outcomes arrive, it renews them now and then."""

    def __init__(self, state: Reader) -> None:
        self._state, self._revision, self._kept_until = state, -1, 0.0
        self._usual, self._rates = 0.0, dict[str, dict[str, float]]()

    def rank(self, user: Found, campaigns: Sequence[str]) -> Ranking:
        """A user with no segments gets the campaigns' own rates."""
        if user.elsewhere[0]:
            raise user.refusal()
        shares = membership.segments if (membership := user.memberships[0]) else []
        began, state = time.monotonic(), self._state
        with state.reading():
            if self._revision != state.serving.totals_revision and began >= self._kept_until:
                wholes = read_totals(state)
                self._usual = min(sum(r[3] for r in wholes) / max(sum(r[2] for r in wholes), 1), 1)
                self._revision, self._rates = (
                    state.serving.totals_revision,
                    {r[0]: {} for r in wholes},
                )
            if unread := [id for id in campaigns if self._rates.get(id) == {}]:
                self._rates |= {id: self._rates_of(read_totals(state, id)) for id in unread}
                self._kept_until = began + 10 * (time.monotonic() - began)
        ranked = [Ranked(id, self._expected(id, shares)) for id in dict.fromkeys(campaigns)]
        return Ranking(sorted(ranked, key=lambda one: -one.rate))

    def _expected(self, campaign: str, shares: Sequence[Share]) -> float:
        rates = self._rates.get(campaign, {})
        own = rates.get(EVERYONE, self._usual)
        gains = (one.weight * (rates.get(f"{SEGMENT}{one.id}", own) - own) for one in shares)
        return round(own + sum(gains), 8)

    def _rates_of(self, totals: list[Total]) -> dict[str, float]:
        impressions, clicks = totals[0][2:4] if totals else (0, 0)
        prior = max(_PRIOR_IMPRESSIONS, 1 / self._usual if self._usual else 0)
        own = (min(clicks, impressions) + prior * self._usual) / (impressions + prior)
        rows = [row for row in totals if row[1].startswith(SEGMENT)]
        # The segments give only their lifts, or the same few clicks would raise a rate twice.
        seen = min(clicks / impressions, 1) if clicks and impressions else own
        rates = shrunk(np.array([row[3] for row in rows]), np.array([row[2] for row in rows]), seen)
        rates = np.minimum(rates * own / (seen or 1), 1)
        return {EVERYONE: own} | dict(zip((row[1] for row in rows), rates.tolist(), strict=True))
