"""Memberships in bulk."""

from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True, slots=True)
class Memberships:
    model: int
    rows: Array  # MEMBERSHIP

    @classmethod
    def none(cls, count: int, model: int = 0) -> Self:
        return cls(model, np.zeros(count, MEMBERSHIP))
