"""Segments from the map cells that an analyst picked.

A free centroid would drift to wherever it lowers the cost most, and stop being about its pick. So
each is tethered: it lies halfway between its pick and its members. If the users who are like no
pick would still swamp one of the segments, they get a segment of their own.
"""

import numpy as np

from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.model.draft import Draft

_ROUNDS = 8
_LEAST_ALIKE = 0.6  # over half, so that two audiences of one size never share a pick


def tethered(draft: Draft, picks: Array) -> Array:
    """Where each centroid belongs. A row of zeros in `picks` is the segment of everyone else."""
    return np.where(picks.any(axis=1, keepdims=True), (picks + draft.members) / 2, draft.members)


def grow_picks(points: Points, picks: Array) -> tuple[Draft, Array]:
    """The segments, and each one's pick."""
    with_rest = np.vstack([picks, np.zeros(picks.shape[1])])
    apart = _settled(Draft(points, np.vstack([picks, points.mean])), with_rest)
    together = _settled(Draft(points, picks), picks)
    agreeing = np.where(apart.labels == together.labels, together.labels, len(picks))
    like_their_pick = points.masses(agreeing, len(with_rest))[:-1]
    swamped = (like_their_pick < _LEAST_ALIKE * together.users).any()
    return (apart, with_rest) if swamped else (together, picks)


def _settled(draft: Draft, picks: Array) -> Draft:
    for _ in range(_ROUNDS):
        draft = draft.toward(tethered(draft, picks))
    return draft
