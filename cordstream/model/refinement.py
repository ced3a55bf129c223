"""One refinement: from a snapshot of the users to a checkpoint and, perhaps, a new model."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from cordstream.algorithms import ncsom, rtc
from cordstream.algorithms.geometry import Geometry, Weighting
from cordstream.algorithms.points import Points
from cordstream.compiled import Array
from cordstream.model.building import build_model, sample_cost
from cordstream.model.checkpoint import Baseline, Checkpoint
from cordstream.model.draft import Draft
from cordstream.model.model import Change, Model
from cordstream.model.picks import grow_picks, tethered
from cordstream.model.revision import Revision
from cordstream.model.search import Search
from cordstream.model.segment_ids import Succession, first_ids, remember
from cordstream.model.settings import ModelSettings
from cordstream.model.snapshot import Snapshot

MAPS: dict[str, ModuleType] = {"ncsom": ncsom, "rtc": rtc}
_NEWS = 0.002  # the share of users by which some topic's histogram must have changed
_DRIFT = 0.03  # of the cost
_LEAP = 1.25  # a cost that rises by this factor at once means another audience

Verdict = Literal["published", "unchanged", "pinned"]


class Refined(NamedTuple):
    checkpoint: Checkpoint
    verdict: Verdict
    model: Model | None  # only if published


@dataclass(frozen=True)
class Refinement:
    """All that a refinement reads, so that `run` is safe on any thread.

    `picked` are the neurons of the map cells that an analyst chose. `of_clicks` decides the
    weighting of a first model, unless the settings do.
    """

    snapshot: Snapshot
    settings: ModelSettings
    checkpoint: Checkpoint
    last: Model | None
    now_ms: int
    picked: Array | None = None
    of_clicks: bool = False

    def run(self) -> Refined:
        last, before = self.last, self.checkpoint
        after = replace(
            self._with_map(), refinements=before.refinements + 1, refined_ms=self.now_ms, churn=0
        )
        if last is None:
            return self._publish(*self._fresh_fit(after))
        after = replace(
            after, cost=sample_cost(last.geometry, last.centroids, self.snapshot.sample)
        )
        if self._has_news:
            after = replace(after, baseline=self._baseline(self._served))
        if self.picked is not None:
            shelved = last.centroids if last.picks is None else before.shelved
            after = replace(after, control="picked", shelved=shelved)
            draft, picks = self._viable_picks(*grow_picks(self._served.points, self.picked))
            return self._publish(draft, after, picks)
        if before.control == "pinned":
            return Refined(after, "pinned", None)
        if before.control == "picked" and last.picks is not None:
            return self._publish_if_changed(*self._follow_picks(after, last.picks))
        if before.control == "picked":  # format 1 did not keep the picks
            return self._publish_if_changed(*self._follow_picks(after, last.centroids))
        return self._publish_if_changed(*self._revise(after, last), None)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self.checkpoint.refinements])

    @property
    def _least_users(self) -> int:
        return self.settings.min_segment_users or 1

    @cached_property
    def _points(self) -> Points:
        """The users, under the distances that today's audience gives."""
        default: Weighting = "balanced" if self.of_clicks else "equal"
        weighting = self.settings.weighting or (self.last.weighting if self.last else default)
        summary = self.snapshot.points
        geometry = Geometry(summary.geometry.schema, summary.histogram, weighting)
        return self.snapshot._replace(points=summary.under(geometry)).sharpest()

    @cached_property
    def _served(self) -> Draft:
        """The model in use, on today's users."""
        assert self.last
        return Draft(self._points.under(self.last.geometry), self.last.centroids)

    @cached_property
    def _succession(self) -> Succession:
        assert self.last
        known = remember(self.checkpoint.known, self.last)
        return Succession(self.last, self._served, known, self.checkpoint.next_id)

    @cached_property
    def _revision(self) -> Revision:
        return Revision(self._succession.moved, self._points.geometry, self._least_users, self._rng)

    def _baseline(self, draft: Draft) -> Baseline:
        return Baseline(self.snapshot.points.histogram, draft.distance)

    @cached_property
    def _has_news(self) -> bool:
        """Whether the users have changed enough to look again. Else a lucky draw would win."""
        baseline, points = self.checkpoint.baseline, self.snapshot.points
        if self.last is None or baseline is None:
            return True
        changed = points.geometry.per_topic(np.abs(points.histogram - baseline.histogram)).max()
        return changed > _NEWS * points.users or _drifted(baseline.distance, self._served.distance)

    def _with_map(self) -> Checkpoint:
        before, settings = self.checkpoint, self.settings
        fits = len(before.neurons) == settings.map_side**2 and before.map == settings.map
        if fits and not self._has_news:
            return before
        geometry = (self.last or self._points).geometry
        points, method = self.snapshot.points.under(geometry), MAPS[settings.map]
        # A map of far fewer users would keep their shape for ever.
        if fits and points.users < 2 * (before.map_users or before.cold_users):
            neurons = method.resume(points, before.neurons)
        else:
            neurons = method.train(points, settings.map_side, self._rng)
            before = replace(before, map=settings.map, map_users=points.users)
        return replace(before, neurons=neurons, neuron_users=points.users_near(neurons))

    def _fresh_fit(self, after: Checkpoint) -> tuple[Draft, Checkpoint]:
        points, segments = self._points, self.settings.segments
        proposed = MAPS[after.map].propose(points, after.neurons)
        draft, gap = Search(points, self._rng, self._least_users).run(segments, proposed)
        cost = points.cost(draft.labels)
        return draft, replace(
            after, segments=segments, cold_users=points.users, cold_cost=cost, gap=gap
        )

    def _revise(self, after: Checkpoint, last: Model) -> tuple[Draft, Checkpoint]:
        segments, draft = self.settings.segments, self._served
        asked = after.segments not in (None, segments) or (
            after.segments is None and segments not in ("auto", len(draft))
        )
        if last.weighting != self._points.geometry.weighting or (asked and segments == "auto"):
            return self._fresh_fit(after)
        if last.picks is not None:  # they have been unpinned
            if after.shelved is None:
                return self._fresh_fit(after)
            draft = Draft(draft.points, after.shelved)
        after, kept = replace(after, segments=segments), draft.without_small(self._least_users)
        if self._has_news or asked:
            return self._improve(kept, after, asked)
        return (draft if kept is draft else self._revision.recentred(kept, _members)), after

    def _improve(self, draft: Draft, after: Checkpoint, asked: bool) -> tuple[Draft, Checkpoint]:
        revision, points, segments = self._revision, self._points, self.settings.segments
        if segments != "auto":
            draft = revision.resized(draft, segments)
        draft = revision.with_new_audiences(draft, fixed=segments != "auto", gap=after.gap)
        draft = revision.recentred(draft, _members)
        cost = points.cost(draft.labels)
        transformed = (
            asked
            or not after.cold_users / 2 < points.users < after.cold_users * 2
            or cost > _LEAP * after.cold_cost > 0
        )
        if transformed or _drifted(after.cold_cost, cost):
            fresh, after = self._fresh_fit(after)
            if revision.prefers(fresh, draft, transformed, after.gap):
                return fresh, after
            after = replace(after, cold_cost=cost)
        if segments == "auto" and not after.gap:
            draft = revision.toward_quota(draft)
        return draft, after

    def _follow_picks(self, after: Checkpoint, picks: Array) -> tuple[Draft, Checkpoint, Array]:
        draft, picks = self._viable_picks(self._served, picks)
        if self._has_news:
            draft = self._revision.recentred(draft, lambda each: tethered(each, picks))
        return draft, after, picks

    def _viable_picks(self, draft: Draft, picks: Array) -> tuple[Draft, Array]:
        kept = draft.without_small(self._least_users)
        rows = [(draft.centroids == centroid).all(axis=1).argmax() for centroid in kept.centroids]
        return kept, picks[rows]

    def _publish_if_changed(self, draft: Draft, after: Checkpoint, picks: Array | None) -> Refined:
        assert self.last
        if draft is self._served and self.last.publishes_tiers == self.settings.publish_tiers:
            return Refined(after, "unchanged", None)
        return self._publish(draft, after, picks)

    def _publish(self, draft: Draft, after: Checkpoint, picks: Array | None = None) -> Refined:
        if self.last:
            ids, known = self._succession.ids(draft), self._succession.known
            changes, churn = self._succession.changes(draft, ids), self._succession.moved(draft)
        else:
            ids, known, churn = first_ids(draft, after.next_id), after.known, 0
            changes = [Change("birth", segment) for segment in sorted(ids)]
        model = build_model(
            draft,
            ids,
            self.snapshot.sample,
            version=next_version(after, self.last),
            created_ms=self.now_ms,
            changes=changes,
            picks=picks,
            publishes_tiers=self.settings.publish_tiers,
        )
        after = replace(
            after,
            baseline=self._baseline(draft),
            known=remember(known, model),
            next_id=max(after.next_id, model.ids[-1] + 1),
            cost=model.cost,
            churn=churn,
        )
        return Refined(after, "published", model)


def next_version(checkpoint: Checkpoint, last: Model | None) -> int:
    return max(checkpoint.used_version, last.version if last else 0) + 1


def moved_share(points: Points, old: Model, new: Model) -> float:
    """The share of users whose first segment differs."""
    before, after = (
        np.take(model.ids, points.under(model.geometry).labels(model.centroids))
        for model in (old, new)
    )
    return points.average(before != after)


def _members(draft: Draft) -> Array:
    return draft.members


def _drifted(then: float, now: float) -> bool:
    return abs(now - then) > _DRIFT * then + 1e-4
