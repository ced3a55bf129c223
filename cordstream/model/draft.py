"""Centroids under consideration, and the small changes that can be made to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.nearest import Nearest
from cordstream.algorithms.points import Points
from cordstream.algorithms.seeding import grow
from cordstream.compiled import Array

_STALE = 0.02  # of a segment's spread: a centroid that is nearer its members' than this stays put
_SEEDS, _BIRTH_ROUNDS = 8, 6
_TOWARD_SEED = 0.3


@dataclass(frozen=True)
class Draft:
    """Each change leaves the other centroids exactly where they are, and so their users too."""

    points: Points
    centroids: Array

    def __len__(self) -> int:
        return len(self.centroids)

    @cached_property
    def nearest(self) -> Nearest:
        return self.points.nearest(self.centroids)

    @property
    def labels(self) -> Array:
        return self.nearest.which[:, 0]

    @cached_property
    def users(self) -> Array:
        return self.points.masses(self.labels, len(self))

    @cached_property
    def histograms(self) -> Array:
        return self.points.histograms(self.labels, len(self))

    @cached_property
    def members(self) -> Array:
        """The centroid of each segment's members."""
        return self.points.centroids(self.histograms)

    @cached_property
    def distance(self) -> float:
        """The mean, over users, to their nearest centroid."""
        return self.points.average(self.nearest.distance[:, 0])

    @cached_property
    def to_neighbour(self) -> Array:
        """Each centroid's distance to the nearest other. A lone one's is infinite."""
        apart = self.points.geometry.between(self.centroids, self.centroids)
        np.fill_diagonal(apart, np.inf)
        return np.asarray(apart.min(axis=1))

    def without_small(self, least_users: float) -> Draft:
        """The smallest segment goes first, since its users may lift another over the bar."""
        draft = self
        while len(draft) > 1 and draft.users.min() < least_users:
            draft = Draft(self.points, np.delete(draft.centroids, draft.users.argmin(), axis=0))
        return draft

    def toward(self, targets: Array, step: float = 1, among: Array | bool = True) -> Draft:
        """Move the centroids that are further from their targets than chance would put them."""
        geometry = self.points.geometry
        chance = geometry.spread(targets) * (_STALE + 3 / np.maximum(self.users, 1))
        stale = (geometry.between(targets, self.centroids).diagonal() > chance + 1e-6) & among
        stale &= self.users > 0
        if not stale.any():
            return self
        return Draft(
            self.points, self.centroids + step * stale[:, None] * (targets - self.centroids)
        )

    def merged(self) -> Draft:
        """With the two segments merged whose merger adds least to the cost (Ward's rule)."""
        users = np.maximum(self.users, 1e-9)
        apart = self.points.geometry.between(self.members, self.members)
        losses = apart * np.outer(users, users) / np.add.outer(users, users)
        np.fill_diagonal(losses, np.inf)
        gone, kept = np.unravel_index(losses.argmin(), losses.shape)
        centroids = self.centroids.copy()
        centroids[kept] = self.points.centroids(self.histograms[gone] + self.histograms[kept])
        return Draft(self.points, np.delete(centroids, gone, axis=0))

    def newcomers(self, least_users: float, rng: np.random.Generator) -> Array:
        """Candidates for one more centroid, the most useful first.

        Each starts from a user who is far from their centroid, and settles on the users it wins.
        Over many noisy topics a lone user wins nobody, so each also starts part of the way there.
        """
        points, held = self.points, self.nearest.distance[:, :1]
        seeds = grow(points, self.centroids, len(self) + _SEEDS, rng)[len(self) :]
        if not len(seeds):
            return seeds
        parents = self.centroids[points.geometry.between(seeds, self.centroids).argmin(axis=1)]
        found = np.vstack([seeds, parents + _TOWARD_SEED * (seeds - parents)])
        for _ in range(_BIRTH_ROUNDS):
            won = np.where(points.distances(found) < held, np.arange(len(found)), -1)
            found = points.geometry.normalise(points.histograms(won, len(found)), found)
        gains = np.maximum(held - points.distances(found), 0)
        order = np.argsort(-(points.counts @ gains), kind="stable")
        users = points.counts @ (gains > 0)
        return np.asarray(found[order[users[order] >= least_users]])

    def with_newcomer(self, centroid: Array, overshoot: float = 0) -> Birth:
        """A centroid that overshoots, away from the nearest other, wins fewer users."""
        geometry = self.points.geometry
        if overshoot:
            nearest = self.centroids[geometry.between(centroid[None], self.centroids).argmin()]
            centroid = geometry.normalise(centroid + overshoot * (centroid - nearest))
        born = Draft(self.points, np.vstack([self.centroids, centroid]))
        parent = int((self.users - born.users[:-1]).argmax())
        is_parent = np.arange(len(born)) == parent
        # Newcomers have pulled the parent's members away from its centroid, and without them the
        # members are back. They are also at least twice as near to a centroid of their own.
        with_them, without = geometry.between(
            np.array([self.members[parent], born.members[parent]]), self.centroids[[parent]]
        )[:, 0]
        gain = (self.distance - born.distance) * self.points.users
        distinct = gain > geometry.spread(born.histograms[-1:])[0]
        return Birth(
            born.toward(born.members, among=is_parent),
            self.toward(self.members, among=is_parent[:-1]),
            is_arrival=bool(distinct and without < with_them / 4),
        )


class Birth(NamedTuple):
    draft: Draft  # with one more segment, which is the last
    rival: Draft  # without it, and with its parent merely moved toward its members
    is_arrival: bool  # whether its users are a distinct audience that its parent was not made for
