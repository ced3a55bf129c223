"""Ward's agglomeration of clusters: the cheapest merge first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.points import Points
from cordstream.compiled import Array


class Stage(NamedTuple):
    """A set of clusters, and the merge that comes next."""

    centroids: Array
    users: Array
    costs: Array  # each cluster's part of the cost
    loss: float  # what the merge adds to the cost; infinite for a lone cluster
    apart: float  # the distance between the two that merge
    closest: float  # the least distance between any two

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


def stages(points: Points, centroids: Array, least_users: float = 0) -> Iterator[Stage]:
    """From the peopled clusters around `centroids` down to one.

    Clusters under `least_users` merge first, and no stage that holds one is yielded.
    """
    geometry, labels = points.geometry, points.labels(centroids)
    users = points.masses(labels, len(centroids))
    histograms, users = points.histograms(labels, len(centroids))[users > 0], users[users > 0]
    while True:
        centroids = points.centroids(histograms)
        costs = geometry.spread(histograms) / points.users
        apart = geometry.between(centroids, centroids) + np.diag(np.full(len(users), np.inf))
        losses = apart * np.outer(users, users) / np.add.outer(users, users) / points.users
        small = users < least_users
        if small.any() and len(users) > 1:
            losses[~small] = np.inf
        a, b = np.unravel_index(losses.argmin(), losses.shape)
        if not small.any() or len(users) == 1:
            yield Stage(
                centroids, users.copy(), costs, float(losses[a, b]), float(apart[a, b]), apart.min()
            )
        if len(users) == 1:
            return
        histograms[b] += histograms[a]
        users[b] += users[a]
        histograms, users = np.delete(histograms, a, axis=0), np.delete(users, a)
