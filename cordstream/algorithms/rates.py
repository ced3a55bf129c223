"""Rates of response: their intervals, and estimates that small counts cannot mislead."""

import numpy as np

from cordstream.compiled import Array

_LEAST_STRENGTH, _MOST_STRENGTH = 10, 1e6


def interval(hits: Array, trials: Array, risk: float = 0.05) -> tuple[Array, Array]:
    """Clopper and Pearson's, which keeps its promise for small counts too.

    >>> [round(float(end), 3) for end in interval(np.array(1), np.array(3))]
    [0.008, 0.906]
    """
    from scipy.special import betaincinv  # slow to load

    misses = trials - (hits := np.minimum(hits, trials))
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, risk / 2), 0)
    return low, np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1), 1 - risk / 2), 1)


def shrunk(hits: Array, trials: Array, overall: float) -> Array:
    """Each group's rate, as if it also had some trials at the overall rate.

    The less the groups differ beyond chance, the more such trials there are: this is the beta
    prior that the method of moments gives. They are always enough to expect two hits.
    """
    hits, noise = np.minimum(hits, trials), overall * (1 - overall)
    excess = ((hits - trials * overall) ** 2 / np.maximum(trials, 1) - noise)[trials > 0].sum()
    strength = noise * trials.sum() / excess if excess > 0 else _MOST_STRENGTH
    strength = min(max(strength, _LEAST_STRENGTH, 2 / max(overall, 1e-6)), _MOST_STRENGTH)
    return np.asarray((hits + strength * overall) / (trials + strength))
