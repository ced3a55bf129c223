"""Which id each segment of a new model gets, and the lineage of those that begin or end.

An id means an audience. It *continues* in the segment that keeps most of its users, as long as
they are most of that segment and it is still about the same thing. An id that has ended is
remembered, and *returns* with its audience.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.model.draft import Draft
from cordstream.model.model import Change, Model

_MOST_ENDED = 128
_LEAST_PURITY = 0.6  # so that an even merger is a new segment, and both ids can return
# Distances between centroids go as squares: an eighth of one is about a third of the way.
_CONTINUES_WITHIN, _RETURNS_WITHIN = 1 / 2, 1 / 8


class KnownSegment(msgspec.Struct, frozen=True, eq=False):
    """An id's first and latest centroids, as float16 [2, cell]."""

    id: int
    centroids: Array


def remember(known: list[KnownSegment], model: Model) -> list[KnownSegment]:
    """Bring the list up to a model. Those that ended longest ago are forgotten."""
    firsts = {segment.id: segment.centroids[0] for segment in known}
    live = [
        KnownSegment(segment, np.array([firsts.get(segment, centroid), centroid], np.float16))
        for segment, centroid in zip(model.ids, model.centroids, strict=True)
    ]
    return [*[segment for segment in known if segment.id not in model.ids][-_MOST_ENDED:], *live]


def first_ids(draft: Draft, next_id: int) -> list[int]:
    """For a first model. The largest segment gets the lowest id."""
    return _numbered(draft, {}, next_id)


@dataclass(frozen=True)
class Succession:
    """From the model in use to drafts of the next. `served` is that model on today's users."""

    last: Model
    served: Draft
    known: list[KnownSegment]  # as `remember` leaves it after `last`
    next_id: int

    def ids(self, draft: Draft) -> list[int]:
        matched: dict[int, int] = {}
        distances = self._distances(draft)
        rows, columns = np.nonzero(np.isfinite(distances))
        for at in np.argsort(distances[rows, columns], kind="stable"):
            segment, new = self.known[rows[at]].id, int(columns[at])
            if new not in matched and segment not in matched.values():
                matched[new] = segment
        return _numbered(draft, matched, self.next_id)

    def moved(self, draft: Draft) -> float:
        """The share of users who would get another first segment."""
        before = np.take(self.last.ids, self.served.labels)
        return draft.points.average(before != np.take(self.ids(draft), draft.labels))

    def changes(self, draft: Draft, ids: list[int]) -> list[Change]:
        flows = self._flows(draft)
        endings = list(self._endings(flows, ids))
        merged = {(change.segment, change.other) for change in endings}
        beginnings = []
        for new in np.argsort(ids):
            segment, parent = ids[new], int(flows[:, new].argmax())
            if segment in self.last.ids:
                continue
            if segment < self.next_id:
                beginnings.append(Change("return", segment))
            elif (self.last.ids[parent], segment) not in merged and _already_held(
                draft, self.last.centroids[parent], flows[parent], new
            ):
                beginnings.append(Change("split", segment, self.last.ids[parent]))
            else:
                beginnings.append(Change("birth", segment))
        return beginnings + endings

    def _endings(self, flows: Array, ids: list[int]) -> Iterator[Change]:
        for old, segment in enumerate(self.last.ids):
            if segment not in ids:
                heir = flows[old].argmax()
                merges = flows[old, heir] > max(self._expected[old], flows[old].sum()) / 2
                merges &= flows[old, heir] < flows[:, heir].sum()
                yield (
                    Change("merge", segment, ids[heir]) if merges else Change("retirement", segment)
                )

    def _flows(self, draft: Draft) -> Array:
        """[old, new]: today's users, by their segment under each model."""
        shape = len(self.served), len(draft)
        pairs = self.served.labels * shape[1] + draft.labels
        return draft.points.masses(pairs, shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _expected(self) -> Array:
        """Each segment's size, had it grown as a typical one has. Any more are newcomers."""
        then = np.maximum(self.last.users, 1)
        return np.asarray(then * np.quantile(self.served.users / then, 0.5, method="lower"))

    @cached_property
    def _remembered(self) -> Array:
        """[known segment × 2, cell]."""
        rows = np.concatenate([segment.centroids for segment in self.known])
        return self.served.points.geometry.normalise(rows.astype(float))

    def _distances(self, draft: Draft) -> Array:
        """[known segment, new]: between their centroids; infinite where the id may not go."""
        geometry, live = draft.points.geometry, len(self.last.ids)
        both = geometry.between(self._remembered, draft.centroids).reshape(-1, 2, len(draft))
        from_first, nearer = both[:, 0], both.min(axis=1)
        # A segment in use is matched on its latest centroid by its users alone.
        alike = np.vstack([nearer[:-live], from_first[-live:]])
        returns = alike <= _RETURNS_WITHIN * draft.to_neighbour
        # The handicap lets a segment continue unless another id is a far better match.
        distances = np.where(returns, 4 * alike + 1e-9, np.inf)

        flows = self._flows(draft)
        remaining = np.minimum(self.served.users, np.maximum(self._expected, 1))
        continues = (flows > remaining[:, None] / 2) & (flows >= _LEAST_PURITY * flows.sum(axis=0))
        # Measured from its first centroid, so that many small steps cannot give an id away.
        spreads = geometry.spread(self._remembered[::2][-live:])
        leeway = np.maximum(_CONTINUES_WITHIN * self.served.to_neighbour, spreads)
        continues &= from_first[-live:] <= leeway[:, None]
        distances[-live:][continues] = nearer[-live:][continues]
        return distances


def _numbered(draft: Draft, matched: dict[int, int], next_id: int) -> list[int]:
    born = [new for new in np.argsort(-draft.users, kind="stable").tolist() if new not in matched]
    ids = matched | {new: segment for segment, new in enumerate(born, next_id)}
    return [ids[new] for new in range(len(draft))]


def _already_held(draft: Draft, parent: Array, flow: Array, child: int) -> bool:
    """Whether the parent already held the child's users, rather than their being newcomers.

    If it did, its centroid is nearer the blend of all its users than the blend of the others.
    """
    others = np.where(np.arange(len(flow)) == child, 0, flow)
    if others.sum() == 0:
        return False
    blends = np.array([flow / flow.sum(), others / others.sum()]) @ draft.centroids
    with_child, without = draft.points.geometry.between(parent[None], blends)[0]
    return bool(with_child < without)
