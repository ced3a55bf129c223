"""Memberships in bulk."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from cordstream.compiled import Array

WHOLE = 10_000
"""Weights are counted in ten-thousandths, so that two of them sum to exactly 1."""

DEFAULT_MIN_WEIGHT = 0.25

MEMBERSHIP = np.dtype(
    [
        ("first", "<u4"),  # segment ids start at 1; 0 is none
        ("second", "<u4"),
        ("weight", "<u2"),  # of the first
        ("core", "u1"),
        ("tier", "u1"),  # from 1; 0 when tiers are not published
        ("next_tier", "u1"),
        ("tier_weight", "<u2"),
    ]
)


class AudienceLists(NamedTuple):
    """User `i` is in the audiences `ids[a]`, for each `a` in `which[ends[i] : ends[i + 1]]`."""

    ids: Array  # of strings
    which: Array  # int16
    ends: Array

    def tolist(self) -> list[list[str]]:
        flat = self.ids[self.which].tolist()
        return [flat[start:end] for start, end in pairwise(self.ends.tolist())]


@dataclass(frozen=True, slots=True)
class Memberships:
    model: int
    rows: Array  # MEMBERSHIP
    audiences: AudienceLists | None = None  # None until some audience exists

    @classmethod
    def none(cls, count: int, model: int = 0) -> Self:
        return cls(model, np.zeros(count, MEMBERSHIP))


def targeted(rows: Array, min_weight: float) -> Array:
    """[user, 2]: the segments that the ad formats put each user in, or 0."""
    segments = np.empty((len(rows), 2), np.uint32)
    segments[:, 0] = rows["first"]
    segments[:, 1] = rows["second"] * ((WHOLE - rows["weight"]) / WHOLE >= min_weight)
    return segments
