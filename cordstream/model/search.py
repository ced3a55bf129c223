"""A fresh fit of segments, with no regard for the ones in use."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cordstream.algorithms import fuzzy_centroids
from cordstream.algorithms.choose_k import MOST_WITHOUT_GAP, choose
from cordstream.algorithms.fuzzy_centroids import Fit
from cordstream.algorithms.points import Points
from cordstream.algorithms.separation import clearest
from cordstream.compiled import Array
from cordstream.model.draft import Draft

_LEAST_GAIN = 0.05  # of one segment's part of the cost


@dataclass(frozen=True)
class Search:
    points: Points
    rng: np.random.Generator
    least_users: int

    def run(self, segments: int | Literal["auto"], proposed: Array) -> tuple[Draft, bool]:
        """The segments, and whether a gap chose their number. The map has `proposed` centroids."""
        if segments == "auto":
            start, k, gap = choose(self.points, proposed, self.rng, self.least_users)
        else:
            start, gap = proposed, False
            k = max(1, min(segments, int(self.points.users // self.least_users)))
        cheapest = self._without_small(
            fuzzy_centroids.cold_fit(self.points, k, self.rng, given=[start])
        )
        if k > MOST_WITHOUT_GAP:
            cheapest = self._with_swaps(cheapest)
        clear = self._without_small(clearest(self.points, cheapest, self.rng))
        best = clear if len(clear.centroids) == len(cheapest.centroids) else cheapest
        return Draft(self.points, best.centroids), gap

    def _with_swaps(self, fit: Fit) -> Fit:
        """Among so many groups, every start halves a few and lumps a few. Trade those off."""
        draft, swapped = Draft(self.points, fit.centroids), True
        while swapped:
            swapped = False
            for centroid in draft.newcomers(self.least_users, self.rng):
                traded = draft.with_newcomer(centroid).draft.merged()
                if traded.distance < draft.distance * (1 - _LEAST_GAIN / len(draft)):
                    draft, swapped = traded, True
        return self._without_small(fuzzy_centroids.settle(self.points, draft.centroids))

    def _without_small(self, fit: Fit) -> Fit:
        while True:
            kept = Draft(self.points, fit.centroids).without_small(self.least_users)
            if len(kept) == len(fit.centroids):
                return fit
            fit = fuzzy_centroids.settle(self.points, kept.centroids)
