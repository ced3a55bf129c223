"""Engagement tiers by frequency fuzzification (Hu et al. 2017).

The values of an ordered variable share the unit interval in proportion to their frequencies, and
each stands at the middle of its share. Everyone belongs to at most two tiers, which are adjacent.

The paper fuzzifies each topic, and makes tier j the profile with level j everywhere. A sparse
profile is always nearest the lowest of those, so the default fuzzifies one variable instead: the
user's *total*, from 0 with every known topic at its lowest level to 1 with all at their highest.
Levels that were scaled down from many views no longer show how many, so those users rank above all
the others, in order of their views.
"""

from typing import NamedTuple

import numpy as np

from cordstream.algorithms.geometry import Geometry, frequency_centres, row_weights
from cordstream.compiled import Array, kernel
from cordstream.schema.errors import InputError
from cordstream.schema.topics import UNKNOWN

_KNOTS = 1024


class TwoTiers(NamedTuple):
    which: Array  # int32 [profile, 2]: from 0, the stronger first, -1 for none
    first_weight: Array  # float64 [profile]: 0 with no tier, 1 with one


class Tiers(NamedTuple):
    """Tiers of the total. Nothing here depends on which topics there are."""

    totals: Array  # rising
    places: Array  # of each of those totals, on the unit interval
    centres: Array  # of each tier, on the unit interval

    def __call__(
        self, geometry: Geometry, levels: Array, scaled_from: Array | None = None
    ) -> TwoTiers:
        """Triangular memberships between neighbouring centres, flat beyond the outer ones."""
        found = TwoTiers(np.full((len(levels), 2), -1, np.int32), np.zeros(len(levels)))
        if len(self.centres):
            total = totals(geometry, levels, scaled_from)
            places = np.interp(total, self.totals, self.places)
            tiers = np.interp(places, self.centres, np.arange(len(self.centres)))
            _between(np.where(np.isnan(total), np.nan, tiers), *found)
        return found


def totals(geometry: Geometry, levels: Array, scaled_from: Array | None = None) -> Array:
    """Each profile's total over its known ordered topics; NaN if it has none."""
    ordered = np.array([topic.ordered for topic in geometry.schema.topics])
    heights = geometry.delta[geometry.lowest] * ordered[:, None]  # [topic, level]
    found = np.empty(len(levels))
    _totals(geometry.checked(levels), heights, heights.max(axis=1), found)
    if scaled_from is not None:
        found = np.where(scaled_from > 0, 1.0 + scaled_from, found)
    return np.round(found, 9, out=found)  # so that equal sums in another order are equal


def fit_tiers(
    geometry: Geometry,
    levels: Array,
    weights: Array | None = None,
    count: int | None = None,
    scaled_from: Array | None = None,
) -> Tiers:
    """Up to `count` tiers of about equal size: by default as many as a typical scale has levels."""
    found, weights = totals(geometry, levels, scaled_from), row_weights(weights, len(levels))
    counted = ~np.isnan(found) & (weights > 0)
    if not counted.any():
        return Tiers(np.empty(0), np.empty(0), np.empty(0))
    if count is None:
        count = int(np.median([len(t.levels) for t in geometry.schema.topics if t.ordered]))
    values, which = np.unique(found[counted], return_inverse=True)
    shares = np.bincount(which, weights[counted]) / weights[counted].sum()
    places = frequency_centres(shares)
    centres = frequency_centres(np.add.reduceat(shares, _band_starts(shares, count)))
    if len(values) > _KNOTS:
        kept = np.searchsorted(places, np.linspace(0, 1, _KNOTS))
        kept = np.unique(np.minimum(kept, len(values) - 1))
        values, places = values[kept], places[kept]
    return Tiers(values, places, centres)


def _band_starts(shares: Array, count: int) -> list[int]:
    """Cut rising values into bands, each as near as can be to an even part of what is left."""
    below, starts = np.r_[0, np.cumsum(shares)], [0]
    for left in range(min(count, len(shares)), 1, -1):
        start = starts[-1]
        wanted = below[start] + (1 - below[start]) / left
        ends = below[start + 1 : len(shares) - left + 2]
        starts.append(start + 1 + int(np.abs(ends - wanted).argmin()))
    return starts


class TopicTiers(NamedTuple):
    """The printed rule: a tier for each level of a scale that all the topics share."""

    frequencies: Array  # [topic, level]

    @property
    def centres(self) -> Array:
        return frequency_centres(self.frequencies)

    def __call__(self, geometry: Geometry, levels: Array) -> TwoTiers:
        """One tier inside its area of influence; else two, by inverse squared distance."""
        levels, centres = geometry.checked(levels), self.centres
        squares = np.zeros((len(levels), centres.shape[1] + 2))
        squares[:, [0, -1]] = np.inf  # beyond the outer tiers
        for t, column in enumerate(levels.T):
            known = column != UNKNOWN
            squares[known, 1:-1] += (centres[t, column[known], None] - centres[t]) ** 2
        # A centre lies in its own level's share alone, so a tier's box holds just the profiles
        # that have its level in every known topic.
        lowest, highest = levels.min(axis=1), (levels + np.uint8(1)).max(axis=1).astype(int) - 1
        boxed, rows = lowest == highest, np.arange(len(levels))
        first = np.where(boxed, highest, squares.argmin(axis=1) - 1)
        second = np.where(squares[rows, first] <= squares[rows, first + 2], first - 1, first + 1)
        near, far = squares[rows, first + 1], squares[rows, second + 1]
        weight = np.divide(far, near + far, out=np.full(len(rows), 0.5), where=far > 0)
        which = np.column_stack([first, second]).astype(np.int32)
        which[boxed, 1], weight[boxed] = -1, 1
        which[highest < 0], weight[highest < 0] = -1, 0
        return TwoTiers(which, weight)


def fit_topic_tiers(geometry: Geometry, levels: Array, weights: Array | None = None) -> TopicTiers:
    if np.ptp(geometry.sizes) or not all(topic.ordered for topic in geometry.schema.topics):
        raise InputError("the printed tiers need ordered topics with the same number of levels")
    everyone = geometry.histograms(levels, np.zeros(len(levels), int), 1, weights)
    return TopicTiers(geometry.normalise(everyone).reshape(len(geometry.sizes), -1))


@kernel
def _totals(levels: Array, heights: Array, tops: Array, found: Array) -> None:
    for i in range(len(levels)):
        total = most = 0.0
        for t in range(levels.shape[1]):
            if levels[i, t] != UNKNOWN:
                total += heights[t, levels[i, t]]
                most += tops[t]
        found[i] = total / most if most > 0 else np.nan


@kernel
def _between(tiers: Array, which: Array, first_weight: Array) -> None:
    """Share each fractional tier between the whole ones on either side."""
    for i in range(len(tiers)):
        if not np.isnan(tiers[i]):
            which[i, 0] = np.ceil(tiers[i] - 0.5)
            beyond = tiers[i] - which[i, 0]
            first_weight[i] = 1.0
            if abs(beyond) > 1e-4:  # less would be published as 0
                which[i, 1] = which[i, 0] + (1 if beyond > 0 else -1)
                first_weight[i] -= abs(beyond)
