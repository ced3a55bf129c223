"""Which of a new model's segments continue the last one's, and the lineage of the rest."""

import numpy as np

from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.model.model import Change, Model


def identify(
    points: Points, centroids: Array, last: Model | None, next_id: int
) -> tuple[list[int], list[Change]]:
    """An id for each centroid, and what changed. New ids count up from `next_id`."""
    labels = points.labels(centroids)
    users = points.masses(labels, len(centroids))
    heirs = _match(points, last.centroids, centroids) if last else {}
    ids = [0] * len(centroids)
    for old, new in heirs.items():
        assert last
        ids[new] = last.ids[old]
    born = [int(new) for new in np.argsort(-users, kind="stable") if not ids[new]]
    for fresh, new in enumerate(born, next_id):
        ids[new] = fresh
    if last is None:
        return ids, [Change("birth", ids[new]) for new in born]

    # flows[old, new]: today's users, by their segment under each model.
    before = points.labels(last.centroids)
    flows = points.masses(before * len(ids) + labels, len(last.ids) * len(ids))
    flows = flows.reshape(len(last.ids), len(ids))
    changes = []
    for new in born:
        parent = int(flows[:, new].argmax())
        split = _held(points, last.centroids[parent], flows[parent], centroids, new)
        changes.append(
            Change("split", ids[new], last.ids[parent]) if split else Change("birth", ids[new])
        )
    for old in sorted(set(range(len(last.ids))) - set(heirs)):
        still_here = flows[old].sum() >= last.users[old] / 2
        heir = ids[flows[old].argmax()] if still_here else None
        changes.append(Change("merge" if still_here else "retirement", last.ids[old], heir))
    return ids, changes


def _match(points: Points, old: Array, new: Array) -> dict[int, int]:
    """The optimal assignment, among pairs that are near enough to be the same audience."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and a first model needs none

    geometry = points.geometry
    neighbours = geometry.between(old, old) + np.diag(np.full(len(old), np.inf))
    distances = geometry.between(old, new)
    # A centroid that has gone most of the way to where a neighbour was is another audience.
    reach = np.minimum(neighbours.min(axis=1) / 2, 2 * distances.max() + 1)[:, None]
    pairs = zip(*linear_sum_assignment(np.minimum(distances / (reach + 1e-12), 1)), strict=True)
    return {int(a): int(b) for a, b in pairs if distances[a, b] <= reach[a, 0]}


def _held(points: Points, parent: Array, flow: Array, centroids: Array, child: int) -> bool:
    """Whether the parent already held the child's users, rather than their being newcomers.

    If it did, its centroid is nearer the blend of all its users than the blend of the others.
    """
    others = np.where(np.arange(len(flow)) == child, 0, flow)
    if others.sum() == 0:
        return False
    blends = np.array([flow / flow.sum(), others / others.sum()]) @ centroids
    with_child, without = points.geometry.between(parent[None], blends)[0]
    return bool(with_child < without)
