"""One refinement: from a snapshot of the summary to a checkpoint and, perhaps, a new model."""

from dataclasses import dataclass
from types import ModuleType
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from cordstream.algorithms import ncsom, rtc
from cordstream.algorithms.fuzzy_centroids import Fit
from cordstream.algorithms.knockout import CoreJudge, fit_cores
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.algorithms.points import Points
from cordstream.algorithms.tiers import fit_tiers
from cordstream.compiled import Array
from cordstream.model.model import Model
from cordstream.model.naming import name_segments
from cordstream.model.search import Search
from cordstream.model.segment_ids import identify
from cordstream.model.settings import ModelSettings

SAMPLE_USERS = 20_000
MAPS: dict[str, ModuleType] = {"ncsom": ncsom, "rtc": rtc}
_COST_DRIFT = 0.03  # since the last cold start; beyond it another is tried
_HARDLY_MOVED, _HARDLY_REWEIGHED = 0.01, 0.01  # share of first segments; mean change of weight
_HARDLY_SAVED = 0.005  # users on a border change sides by chance, and that saves next to nothing
_CLEARLY_WORSE = 1.02

Verdict = Literal["published", "unchanged", "waiting", "pinned", "collapsed", "worse"]


class Snapshot(NamedTuple):
    points: Points
    sample: Array  # ranks of users drawn at random, for what histograms cannot tell
    sample_weights: Array | None = None


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """What one refinement leaves for the next. Empty arrays mean a cold start."""

    centroids: Array = msgspec.field(default_factory=lambda: np.empty((0, 0)))
    neurons: Array = msgspec.field(default_factory=lambda: np.empty((0, 0)))
    neuron_users: Array = msgspec.field(default_factory=lambda: np.empty(0))
    map: str = "ncsom"
    # `picked`: an analyst chose the centroids, which follow the data. `pinned`: nothing moves.
    control: Literal["automatic", "picked", "pinned"] = "automatic"
    refinements: int = 0
    refined_ms: int = 0
    next_id: int = 1
    cold_users: float = 0  # at the last cold start
    cold_cost: float = 0
    wants_more: bool | None = None  # the direction of a change of k that awaits confirming
    cost: float = 0  # of the served model, on the latest sample
    churn: float = 0  # the share of users whose first segment the latest candidate would change


class Outcome(NamedTuple):
    checkpoint: Checkpoint
    verdict: Verdict
    model: Model | None  # only if published


@dataclass(frozen=True)
class Refinement:
    """All that a refinement reads, so that `run` is safe on any thread.

    `forced` skips the wait that confirms a change of k. `picked` are an analyst's centroids.
    """

    snapshot: Snapshot
    settings: ModelSettings
    checkpoint: Checkpoint
    last: Model | None
    now_ms: int
    forced: bool = False
    picked: Array | None = None

    def run(self) -> Outcome:
        before, points = self.checkpoint, self.snapshot.points
        rng = np.random.default_rng([self.settings.seed, before.refinements])
        after = self._with_map(rng)
        if self.last:
            after = replace(after, cost=self._sample_cost(self.last.centroids))
        if before.control == "pinned" and self.picked is None:
            return Outcome(after, "pinned", None)

        method = MAPS[self.settings.map]
        least = self.settings.min_segment_users or 1
        search = Search(points, rng, least, lambda: method.propose(points, after.neurons))
        if self.picked is not None:
            return self._publish(search.settle(self.picked), replace(after, control="picked"))
        warm = search.settle(before.centroids) if before.centroids.size else None
        regrown = not before.cold_users / 2 < points.users < before.cold_users * 2
        restless = (
            regrown or not warm or abs(warm.cost - before.cold_cost) > _COST_DRIFT * warm.cost
        )
        if before.control == "picked" and warm:
            fit = warm
        elif self.settings.segments != "auto":
            fit = search.fixed(self.settings.segments, warm, restless)
        else:
            fit = search.automatic(before.centroids, warm, restless)
            if warm and len(fit.centroids) != len(warm.centroids) and not (self.forced or regrown):
                wants_more = len(fit.centroids) > len(warm.centroids)
                if wants_more != before.wants_more:
                    return Outcome(replace(after, wants_more=wants_more), "waiting", None)
        if restless:
            after = replace(after, cold_users=points.users, cold_cost=fit.cost)
        return self._judge(fit, after)

    def _with_map(self, rng: np.random.Generator) -> Checkpoint:
        before, points, settings = self.checkpoint, self.snapshot.points, self.settings
        method = MAPS[settings.map]
        fits = len(before.neurons) == settings.map_side**2 and before.map == settings.map
        # A map of far fewer users would keep their shape for ever.
        if fits and points.users < 2 * before.cold_users:
            neurons = method.resume(points, before.neurons)
        else:
            neurons = method.train(points, settings.map_side, rng)
        return replace(
            before,
            neurons=neurons,
            neuron_users=points.users_near(neurons),
            map=settings.map,
            refinements=before.refinements + 1,
            refined_ms=self.now_ms,
            wants_more=None,
            churn=0,
        )

    def _judge(self, fit: Fit, after: Checkpoint) -> Outcome:
        if self.last is None:
            return self._publish(fit, after)
        points = self.snapshot.points
        if objection := object_to(points, fit, self.last):
            return Outcome(replace(after, centroids=self.last.centroids), objection, None)
        outcome = self._publish(fit, after)
        assert outcome.model
        moved, reweighed = difference(points, self.last, outcome.model)
        saves = fit.cost < (1 - _HARDLY_SAVED) * points.cost_of(self.last.centroids)
        alike = reweighed < _HARDLY_REWEIGHED and (moved < _HARDLY_MOVED or not saves)
        if alike and not outcome.model.changes and not self._outdated(self.last):
            return Outcome(replace(after, centroids=fit.centroids, churn=moved), "unchanged", None)
        return outcome._replace(checkpoint=replace(outcome.checkpoint, churn=moved))

    def _outdated(self, last: Model) -> bool:
        """Whether a model must go even though its successor is much the same."""
        if last.publishes_tiers != self.settings.publish_tiers:
            return True
        users = self.snapshot.points.users_near(last.centroids)
        return bool(users.min() < (self.settings.min_segment_users or 1))

    def _publish(self, fit: Fit, after: Checkpoint) -> Outcome:
        model = self._model(fit.centroids)
        next_id = max(after.next_id, model.ids[-1] + 1)
        after = replace(after, centroids=model.centroids, next_id=next_id, cost=model.cost)
        return Outcome(after, "published", model)

    def _model(self, centroids: Array) -> Model:
        points, sample, weights = self.snapshot
        ids, changes = identify(points, centroids, self.last, self.checkpoint.next_id)
        centroids, k = centroids[np.argsort(ids)], len(ids)
        labels = ProfileScorer(points.geometry, centroids)(sample).which[:, 0]
        cores = fit_cores(sample, labels, k, weights)
        mass = (labels >= 0) * (1.0 if weights is None else weights)
        core = np.bincount(labels % k, mass * CoreJudge(cores)(sample, labels), k)
        sampled = np.bincount(labels % k, mass, k)
        return Model(
            version=self.last.version + 1 if self.last else 1,
            created_ms=self.now_ms,
            schema=points.geometry.schema,
            audience=points.histogram,
            ids=sorted(ids),
            names=name_segments(points.geometry, centroids),
            centroids=centroids,
            users=np.rint(points.users_near(centroids)).astype(int).tolist(),
            core_shares=np.divide(core, sampled, np.ones(k), where=sampled > 0).tolist(),
            cost=self._sample_cost(centroids),
            cores=cores,
            tiers=fit_tiers(points.geometry, sample, weights),
            publishes_tiers=self.settings.publish_tiers,
            changes=changes,
        )

    def _sample_cost(self, centroids: Array) -> float:
        (points, sample, weights), k = self.snapshot, len(centroids)
        labels = ProfileScorer(points.geometry, centroids)(sample).which[:, 0]
        spread = points.geometry.spread(points.geometry.histograms(sample, labels, k, weights))
        return float(spread.sum() / max(len(sample) if weights is None else weights.sum(), 1e-12))


def object_to(points: Points, fit: Fit, last: Model) -> Literal["collapsed", "worse"] | None:
    """Why a fit must not replace the model in use, if it must not."""
    if not np.isfinite(fit.centroids).all():
        return "collapsed"
    if len(fit.centroids) < len(last.ids):
        return None  # fewer segments cost more; whatever removed them has weighed that
    largest_now, largest_before = (
        points.users_near(each.centroids).max() / points.users for each in (fit, last)
    )
    worse = fit.cost / max(points.cost_of(last.centroids), 1e-9)
    if largest_now > 0.95 and largest_before < 0.8 and worse > 1:
        return "collapsed"
    return "worse" if worse > _CLEARLY_WORSE else None


def difference(points: Points, old: Model, new: Model) -> tuple[float, float]:
    """The share of users whose first segment differs, and the mean change of its weight."""
    before, after = points.nearest(old.centroids), points.nearest(new.centroids)
    moved = np.take(old.ids, before.which[:, 0]) != np.take(new.ids, after.which[:, 0])
    reweighed = np.abs(before.first_weight() - after.first_weight())
    return points.average(moved), points.average(reweighed)
