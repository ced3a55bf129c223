"""Revising the segments in use. A change is made only if it pays for the users whom it moves.

A line item targets a segment for weeks, so a model that is merely a little better is a worse one.
A change must save more than the noise of the estimate, a price for each further segment, and a
price for each user who gets another first segment.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from cordstream.algorithms.choose_k import MOST_WITHOUT_GAP, PRICE, quota
from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.model.draft import Birth, Draft
from cordstream.schema.limits import MAX_SEGMENTS

# Savings are shares of the cost, and moves are shares of the users.
_LEAST_SAVING, _LEAST_ARRIVAL_SAVING = 0.01, 0.003
_GRADUAL_MOVE = 0.08  # in one refinement
_GRADUAL_PRICE, _SUDDEN_PRICE, _TRANSFORMED_PRICE = 0.15, 0.3, 0.08
_GROUPS_APART = 0.25  # of the usual distance between neighbouring groups
_OVERFIT = 2  # a fresh fit saves about this many users' cost per segment by fitting their noise
_SHORT_OF_QUOTA = 0.8  # segments are split once there are fewer than this share of the quota
_ROOMY = 1.2  # a segment made by splitting has this many times the fewest users allowed
_OVERSHOOTS = (0, 0.4, 0.8)  # a new centroid that is set farther out takes fewer users
_TRIES = 4  # how many new centroids are tried for each overshoot
_STEPS = (1, 0.5, 0.25)  # the shares of the way to their members that centroids try to go
_MOST_ROUNDS = 4  # of such steps in one refinement


@dataclass(frozen=True)
class Revision:
    """`moved` gives the share of users whom a draft would move from the model in use."""

    moved: Callable[[Draft], float]
    today: Geometry
    least_users: int
    rng: np.random.Generator

    def resized(self, draft: Draft, k: int) -> Draft:
        """`k` segments whatever that costs, or as many as the users allow."""
        while len(draft) > k:
            draft = draft.merged()
        while len(draft) < k:
            gently = _OVERSHOOTS if self.moved(draft) < _GRADUAL_MOVE else (0,)
            births = [birth.draft for birth in self._births(draft, gently)]
            if not births:
                break
            draft = min(births, key=partial(self._net_cost, draft))
        return draft

    def with_new_audiences(self, draft: Draft, fixed: bool, gap: bool) -> Draft:
        """Add the segments that pay. Where there is no room, the two most alike merge.

        Where the audience falls into distinct groups, a new segment has to be such a group too.
        """
        most = MOST_WITHOUT_GAP if len(draft) <= MOST_WITHOUT_GAP else MAX_SEGMENTS
        room = len(draft) if fixed else most
        for _ in range(MAX_SEGMENTS):
            apart = _GROUPS_APART * np.median(draft.to_neighbour) if gap and len(draft) > 1 else 0
            births = (b for b in self._births(draft) if b.draft.to_neighbour[-1] >= apart)
            welcomed = (self._welcomed(birth, draft, room) for birth in births)
            if not (born := next(filter(None, welcomed), None)):
                break
            draft = born
        return draft

    def toward_quota(self, draft: Draft) -> Draft:
        """Split segments, a few users at a time, once a growing audience can fill many more."""
        roomy = _ROOMY * self.least_users  # a smaller segment would soon be merged away
        most = max(_GRADUAL_MOVE, 1.5 * roomy / draft.points.users)
        while len(draft) < _SHORT_OF_QUOTA * quota(draft.points):
            births = (birth.draft for birth in self._births(draft, _OVERSHOOTS))
            gradual = (b for b in births if b.users[-1] >= roomy and self.moved(b) <= most)
            if not (born := next(gradual, None)):
                break
            draft = born
        return draft

    def recentred(self, draft: Draft, target: Callable[[Draft], Array]) -> Draft:
        """Let centroids follow their members, as far as pays."""
        for _ in range(_MOST_ROUNDS):
            tries = (draft.toward(target(draft), step) for step in _STEPS)
            fit = (t for t in tries if t.users.min() >= self.least_users and self._pays(t, draft))
            if not (better := next(fit, None)):
                break
            draft = better
        return draft

    def prefers(self, fresh: Draft, held: Draft, transformed: bool, gap: bool) -> bool:
        """Whether a fresh fit should replace the draft. Its weights are the judge.

        Moving users costs less once the audience is `transformed`, as by doubling. It costs
        nothing where it corrects the number of plainly distinct groups.
        """
        points = fresh.points
        saving = _log_ratio(points.cost(held.labels), points.cost(fresh.labels))
        saving -= _segment_price(held) * (len(fresh) - len(held))
        if gap and len(fresh) != len(held):
            return saving > 0
        noise = _LEAST_SAVING + _OVERFIT * len(fresh) / points.users
        if transformed:
            return saving > noise + _TRANSFORMED_PRICE * self.moved(fresh)
        return saving > noise + self._move_price(fresh, held)

    def _births(self, draft: Draft, overshoots: Sequence[float] = (0,)) -> Iterator[Birth]:
        newcomers = draft.newcomers(self.least_users, self.rng)[: _TRIES * len(overshoots)]
        for overshoot, centroid in product(overshoots, newcomers):
            birth = draft.with_newcomer(centroid, overshoot)
            if birth.draft.users.min() >= self.least_users:
                yield birth

    def _welcomed(self, birth: Birth, held: Draft, room: int) -> Draft | None:
        """An audience that has just arrived pays neither for its segment nor for its own move."""
        born = birth.draft if len(birth.draft) <= room else birth.draft.merged()
        if not birth.is_arrival:
            pays = self._pays(born, birth.rival)
        else:
            others = self._move_price(born, held, birth.draft.users[-1] / born.points.users)
            pays = self._saving(born, held) > _LEAST_ARRIVAL_SAVING + max(others, 0)
        return born if pays and born.users.min() >= self.least_users else None

    def _pays(self, change: Draft, held: Draft) -> bool:
        saving = self._saving(change, held)
        saving -= _LEAST_SAVING + _segment_price(held) * (len(change) - len(held))
        return saving > 0 and saving > self._move_price(change, held)

    def _net_cost(self, held: Draft, change: Draft) -> float:
        return self._move_price(change, held) - self._saving(change, held)

    def _saving(self, change: Draft, held: Draft) -> float:
        """By today's weights. The model's own overrate a topic that a new audience has filled."""
        before, after = (
            (draft.histograms * self.today.costs(draft.centroids)).sum() / draft.points.users
            for draft in (held, change)
        )
        return _log_ratio(before, after)

    def _move_price(self, change: Draft, held: Draft, free: float = 0) -> float:
        moved = self.moved(change)
        price = _GRADUAL_PRICE if moved <= _GRADUAL_MOVE else _SUDDEN_PRICE
        return price * (moved - self.moved(held) - free)


def _segment_price(draft: Draft) -> float:
    """Among very many segments, even a distinct audience is a small part of the cost."""
    return min(PRICE, 0.5 / len(draft))


def _log_ratio(before: float, after: float) -> float:
    """Savings are logarithms, so that the savings and prices of several changes add up."""
    return math.log((before + 1e-4) / (after + 1e-4))
