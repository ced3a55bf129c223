"""What came of showing ads, in bulk; and the reports on it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from cordstream.compiled import Array
from cordstream.schema.texts import Texts

KINDS = ("impression", "click", "conversion")
FORGET = 3  # in place of a kind: delete the campaign's totals at the home `mark - 1`, or at all


@dataclass(frozen=True, slots=True)
class Outcomes:
    users: Texts
    campaigns: Array  # of strings
    kinds: Array  # uint8: places in KINDS
    marks: Array  # uint64: a hash of the outcome's id, or 0

    @classmethod
    def forgetting(cls, campaign: str) -> Self:
        kinds, marks = np.array([FORGET], np.uint8), np.zeros(1, np.uint64)
        return cls(Texts.empty(1), np.array([campaign], object), kinds, marks)

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: Array | slice) -> Outcomes:
        return Outcomes(self.users[rows], self.campaigns[rows], self.kinds[rows], self.marks[rows])


class Response(Struct, kw_only=True):
    """`rate` is clicks an impression. The truth is between `low` and `high` 95% of the time."""

    impressions: int
    clicks: int
    conversions: int
    rate: float | None
    low: float
    high: float


class TargetResponse(Response, kw_only=True):
    """That of one segment or audience."""

    id: int | str
    name: str | None  # None once it has ended
    lift: float | None  # its rate over the campaign's; None while the counts are too small
    finding: Literal["above", "below"] | None  # only if chance is unlikely to explain it


class CampaignTotal(Response, kw_only=True):
    id: str


class Campaign(CampaignTotal, kw_only=True):
    segments: list[TargetResponse]
    audiences: list[TargetResponse]


class Campaigns(Struct):
    campaigns: list[CampaignTotal]


class Ranked(Struct):
    id: str
    rate: float


class Ranking(Struct):
    campaigns: list[Ranked]
