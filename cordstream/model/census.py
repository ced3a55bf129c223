"""A count of users by segment: how many there are, how many it reaches, and their levels."""

from collections.abc import Iterable
from typing import Self

import msgspec
import numpy as np

from cordstream.algorithms.geometry import Geometry, count_profile
from cordstream.compiled import Array, kernel
from cordstream.schema.memberships import WHOLE

WEIGHT_BINS = 51  # a second weight is at most a half, and is counted in hundredths
_BIN = WHOLE // 100


class Census(msgspec.Struct, eq=False):
    """Row `i` of each array is about segment `ids[i]`. Segment 0 holds the users who have none."""

    ids: Array  # uint32, rising
    users: Array  # by first membership
    seconds: Array  # [segment, bin]: second memberships, by weight
    histograms: Array  # [segment, cell]: of the users by first membership

    @classmethod
    def empty(cls, cells: int, ids: Iterable[int] = ()) -> Self:
        listed = np.array([*ids], np.uint32)
        shapes = (len(listed),), (len(listed), WEIGHT_BINS), (len(listed), cells)
        return cls(listed, *map(np.zeros, shapes))

    @classmethod
    def merge(cls, cells: int, parts: Iterable[Census]) -> Self:
        whole = cls.empty(cells)
        for part in parts:
            whole._include(part.ids)
            rows = np.searchsorted(whole.ids, part.ids)
            for total, counts in zip(whole._arrays, part._arrays, strict=True):
                total[rows] += counts
        return whole

    @property
    def total(self) -> int:
        return int(self.users.sum())

    def sizes(self) -> dict[int, int]:
        """Users by first segment. Empty segments are left out."""
        pairs = zip(self.ids.tolist(), self.users.tolist(), strict=True)
        return {segment: round(users) for segment, users in pairs if users}

    def of(self, ids: Iterable[int]) -> Census:
        """Only these segments, which are in rising order. Each has a row, even if it is empty."""
        chosen = Census.empty(self.histograms.shape[1], ids)
        wanted, held = np.isin(self.ids, chosen.ids), np.isin(chosen.ids, self.ids)
        for target, source in zip(chosen._arrays, self._arrays, strict=True):
            target[held] = source[wanted]
        return chosen

    def reach(self, min_weight: float) -> Array:
        """First members, and second ones of at least that weight. It is exact in hundredths."""
        counted = np.clip(np.arange(1, WEIGHT_BINS + 1) - round(100 * min_weight, 6), 0, 1)
        return np.asarray(self.users + self.seconds @ counted)

    def equals(self, other: Census) -> bool:
        ids = np.union1d(self.ids, other.ids)
        return all(map(np.array_equal, self.of(ids)._arrays, other.of(ids)._arrays, strict=True))

    def count(self, geometry: Geometry, records: Array, sign: int = 1) -> None:
        """Add profiles' records, by what was published for them. A sign of -1 takes them out."""
        levels, published = geometry.checked(records["levels"]), records["published"]
        firsts, seconds = published["first"].copy(), published["second"].copy()
        bins = np.minimum((WHOLE - published["weight"]) // _BIN, WEIGHT_BINS - 1)
        rows = self._rows(np.concatenate([firsts, seconds])).reshape(2, -1)
        rows[1, seconds == 0] = -1
        _count(rows, bins, levels, float(sign), geometry.offsets, *self._arrays)

    def forget_empty(self) -> Census:
        return self.of(self.ids[(self.users != 0) | self.seconds.any(axis=1)])

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.users, self.seconds, self.histograms

    def _rows(self, ids: Array) -> Array:
        rows = np.searchsorted(self.ids, ids)
        if len(self.ids) and (self.ids.take(rows, mode="clip") == ids).all():
            return rows
        self._include(ids)
        return np.searchsorted(self.ids, ids)

    def _include(self, ids: Array) -> None:
        wider = self.of(np.union1d(self.ids, ids))
        self.ids, (self.users, self.seconds, self.histograms) = wider.ids, wider._arrays


@kernel
def _count(
    rows: Array,
    bins: Array,
    levels: Array,
    sign: float,
    offsets: Array,
    users: Array,
    seconds: Array,
    histograms: Array,
) -> None:
    for i in range(len(levels)):
        users[rows[0, i]] += sign
        count_profile(levels[i], sign, offsets, histograms[rows[0, i]])
        if rows[1, i] >= 0:
            seconds[rows[1, i], bins[i]] += sign
