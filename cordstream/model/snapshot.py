"""What a refinement sees of the users."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.records.users import Users
from cordstream.schema.topics import UNKNOWN

SAMPLE_USERS = 20_000
_MOST_BLUR = 0.4


class Sample(NamedTuple):
    """Users drawn at random, for what histograms cannot tell."""

    levels: Array
    scaled_from: Array | None = None
    weights: Array | None = None

    @classmethod
    def of(cls, users: Users) -> Sample:
        return cls(users.levels, users.scaled_from)

    @classmethod
    def concatenate(cls, parts: Sequence[Sample]) -> Sample:
        """Of samples that `of` made."""
        levels, scaled_from, _ = zip(*parts, strict=True)
        return cls(np.concatenate(levels), np.concatenate(scaled_from))


class Snapshot(NamedTuple):
    points: Points  # the summary's entries
    sample: Sample

    def sharpest(self) -> Points:
        """The summary, unless its entries blur much of the difference between users.

        That happens with many varied topics and little memory. The sample is then the better
        picture, as in the last phase of BIRCH.
        """
        points = self.points
        if not 0 < len(points) < len(self.sample.levels):
            return points
        if points.average(points.spreads) <= _MOST_BLUR * points.geometry.spread(points.mean[None]):
            return points
        return self.sampled()

    def sampled(self) -> Points:
        """The sample, weighted to stand for everyone."""
        points, (levels, _, weights) = self.points, self.sample
        known = (levels != UNKNOWN).any(axis=1)
        sampled = Points.from_profiles(
            points.geometry, levels[known], None if weights is None else weights[known]
        )
        return replace(sampled, counts=sampled.counts * (points.users / sampled.users))
