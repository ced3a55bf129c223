"""The search for better centroids: warm first, then local moves, and cold only when it pays."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.choose_k import MOST_WITHOUT_GAP, PRICE, choose
from cordstream.algorithms.fuzzy_centroids import Fit
from cordstream.algorithms.merging import stages
from cordstream.algorithms.points import Points
from cordstream.algorithms.seeding import grow
from cordstream.algorithms.separation import clearest
from cordstream.compiled import Array

CLEARLY = 0.015  # the share of the cost that a challenger must save
_BIRTH_TRIES = 3
_SWAPS = 3


@dataclass(frozen=True)
class Search:
    points: Points
    rng: np.random.Generator
    least_users: int
    proposal: Callable[[], Array]  # starting centroids from the map

    def settle(self, centroids: Array) -> Fit:
        """Converge from `centroids`, merging away the segments that are too small."""
        return self._without_small(fuzzy_centroids.settle(self.points, self._prune(centroids)))

    def fixed(self, k: int, warm: Fit | None, restless: bool) -> Fit:
        """`k` segments, or as many as the users allow."""
        k = max(1, min(k, int(self.points.users // self.least_users)))
        if warm is None:
            return self._first(k, self.proposal())
        best = self._resize(warm, k)
        for _ in range(_SWAPS):
            swapped = self._resize(self._birth(best), k)
            if not _beats(swapped, best):
                break
            best = swapped
        return self._challenge(best, k) if restless else best

    def automatic(self, before: Array, warm: Fit | None, restless: bool) -> Fit:
        """`warm` has settled from the centroids `before`."""
        present = len(warm.centroids) if warm else 0
        choice = choose(self.points, self.proposal(), self.rng, self.least_users, present)
        if warm is None:
            return self._first(len(choice.centroids), choice.centroids)
        if choice.gap:
            found = self.settle(choice.centroids)
            return found if len(found.centroids) != present or _beats(found, warm) else warm
        best = self._adjust(self._welcome(before) or warm)
        return self._challenge(best, len(best.centroids)) if restless else best

    def _first(self, k: int, start: Array) -> Fit:
        cheapest = self._cold(k, start)
        clear = self._without_small(clearest(self.points, cheapest, self.rng))
        return clear if len(clear.centroids) == len(cheapest.centroids) else cheapest

    def _challenge(self, holder: Fit, k: int) -> Fit:
        cold = self._cold(k, self.proposal())
        return cold if _beats(cold, holder) else holder

    def _welcome(self, before: Array) -> Fit | None:
        """Give newcomers a centroid first, or settling would hand them a small segment's."""
        tries = [self._grow(before, len(before) + 1) for _ in range(_BIRTH_TRIES)]
        holder, *fits = (
            fuzzy_centroids.refine(self.points, centroids, max_iterations=0)
            for centroids in (before, *tries)
        )
        best = min(fits, key=lambda fit: fit.cost)
        return self.settle(best.centroids) if _beats(best, holder, PRICE) else None

    def _adjust(self, fit: Fit) -> Fit:
        """Add segments that save well over their price; merge those that save well under it."""
        while len(fit.centroids) < MOST_WITHOUT_GAP:
            if not _beats(grown := self._birth(fit), fit, PRICE):
                break
            fit = grown
        while (stage := next(stages(self.points, fit.centroids))).loss < PRICE / 2 * stage.cost:
            fit = self._resize(fit, len(fit.centroids) - 1)
        return fit

    def _birth(self, fit: Fit) -> Fit:
        k = len(fit.centroids) + 1
        tries = [self._grow(fit.centroids, k) for _ in range(_BIRTH_TRIES)]
        return self._without_small(
            fuzzy_centroids.cold_fit(self.points, k, self.rng, 0, given=tries)
        )

    def _resize(self, fit: Fit, k: int) -> Fit:
        if len(fit.centroids) > k:
            sequence = stages(self.points, fit.centroids)
            return self.settle(next(s.centroids for s in sequence if len(s.users) <= k))
        if len(fit.centroids) < k:
            grown = self.settle(self._grow(fit.centroids, k))
            return grown if len(grown.centroids) > len(fit.centroids) else fit
        return fit

    def _grow(self, centroids: Array, k: int) -> Array:
        return grow(self.points, centroids, k, self.rng)

    def _cold(self, k: int, start: Array) -> Fit:
        return self._without_small(
            fuzzy_centroids.cold_fit(self.points, k, self.rng, given=[start])
        )

    def _without_small(self, fit: Fit) -> Fit:
        while len(kept := self._prune(fit.centroids)) < len(fit.centroids):
            fit = fuzzy_centroids.settle(self.points, kept)
        return fit

    def _prune(self, centroids: Array) -> Array:
        while len(centroids) > 1:
            users = self.points.users_near(centroids)
            if users.min() >= self.least_users:
                break
            centroids = np.delete(centroids, users.argmin(), axis=0)
        return centroids


def _beats(challenger: Fit, holder: Fit, price: float = 0) -> bool:
    """Whether it is clearly cheaper, after paying `price` for each further segment."""
    further = len(challenger.centroids) - len(holder.centroids)
    return challenger.cost * math.exp(price * further) < holder.cost * (1 - CLEARLY) - 1e-9
