"""Real audiences that change, with the share of users whom each refinement moves."""

import numpy as np

from tests.support.audiences import Audience
from tests.support.data import counts_of_views, journey, msnbc_views, scaled_levels


def journey_by_week(seed=0):
    users, topics, days = journey()
    counts = np.zeros_like(counts_of_views(users, topics))
    audience, moved = None, []
    for week in range(52):
        np.add.at(counts, (users[days // 7 == week], topics[days // 7 == week]), 1)
        levels = scaled_levels(counts[counts.any(axis=1)])
        if audience is None:
            (audience := Audience(levels, weighting="balanced", seed=seed)).refine()
        else:
            audience.replace_all(levels)
            moved.append(audience.moved_by_refining())
    return audience, moved[12:]  # after the first quarter


def msnbc_in_a_window(seed=0, size=100_000):
    """In the file's order. The window moves on by a fifth, 40 times."""
    levels, step = scaled_levels(counts_of_views(*msnbc_views())), size // 5
    (audience := Audience(levels[:size], weighting="balanced", seed=seed)).refine()
    moved = []
    for start in range(size, size + 40 * step, step):
        audience.remove(np.arange(size) < step)
        audience.add(levels[start:][:step])
        moved.append(audience.moved_by_refining())
    return audience, moved[10:]
