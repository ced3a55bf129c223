"""Joining a map's cells until each group has enough users to be described."""

import numpy as np

from cordstream.compiled import Array

LEAST_DESCRIBED = 10  # whatever the settings, no view gives the levels of fewer people


def pools(users: Array, distances: Array, least: float) -> Array:
    """For each cell, the first cell of its pool. `distances` are between the cells.

    The smallest pool joins the one with the nearest cell, until none is too small. Pools do not
    overlap, so that comparing two of them tells nothing about a part of either.

    >>> pools(np.array([9, 1, 4, 30]), abs(np.subtract.outer(*2 * [[0, 1, 5, 6]])), 10).tolist()
    [0, 0, 2, 2]
    """
    pool, sizes, apart = np.arange(len(users)), users.astype(float), distances.astype(float)
    np.fill_diagonal(apart, np.inf)
    for _ in range(len(users) - 1):
        if sizes[small := int(sizes.argmin())] >= least:
            break
        kept, gone = sorted((small, int(apart[small].argmin())))
        pool[pool == gone] = kept
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], np.inf
        apart[kept] = apart[:, kept] = np.minimum(apart[kept], apart[gone])
        apart[gone] = apart[:, gone] = apart[kept, kept] = np.inf
    return pool
