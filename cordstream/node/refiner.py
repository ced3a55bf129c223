"""Running refinements on the leader, off the loop's thread."""

from concurrent.futures import Executor

from msgspec.structs import replace

from cordstream.compiled import Array
from cordstream.logs import log
from cordstream.model import catalogue
from cordstream.model.refinement import Refined, Refinement
from cordstream.model.snapshot import Snapshot
from cordstream.node.jobs import Job
from cordstream.node.pipeline import Pipeline
from cordstream.node.previews import Previews
from cordstream.node.role import Leadership
from cordstream.schema.errors import RequestError


class Refiner:
    def __init__(self, pipeline: Pipeline, executor: Executor) -> None:
        self._pipeline, self._store, self._clock = pipeline, pipeline.store, pipeline.clock
        self._executor, self.previews = executor, Previews()
        self._settings = replace(
            pipeline.config.model, min_segment_users=self._store.serving.least_users
        )
        every, refined_ms = self._settings.refine_every, self._store.checkpoint.refined_ms
        waited = (self._clock.now_ms() - refined_ms) / 1000 if refined_ms else 0
        self._refine_at = self._clock.steady() + min(max(every - waited, every / 10), every)

    @property
    def due(self) -> bool:
        return self._clock.steady() >= self._refine_at

    def refine(self, leadership: Leadership, forced: bool, picked: Array | None = None) -> Job:
        """Refine, and commit the result. `picked` are the neurons of an analyst's map cells."""
        try:
            snapshot = yield from leadership.gather(forced)
            awaited = 0 if forced else self._store.catalogue.awaited_users
            if snapshot.points.users >= max(self._store.serving.least_users, awaited):
                self._commit(leadership, (yield from self.compute(snapshot, picked)))
        finally:
            self._refine_at = self._clock.steady() + self._settings.refine_every

    def compute(self, snapshot: Snapshot, picked: Array | None) -> Job:
        """The result of a refinement, with nothing changed yet."""
        store, metrics, started = self._store, self._pipeline.metrics, self._clock.steady()
        refinement = Refinement(
            snapshot,
            self._settings,
            store.checkpoint,
            store.model,
            self._clock.now_ms(),
            picked,
            of_clicks=bool(store.layout.counters),
        )
        future = self._executor.submit(refinement.run)
        while not future.done():
            yield
        metrics.refinement_seconds.observe(self._clock.steady() - started)
        if error := future.exception():
            metrics.refinements.labels("failed").inc()
            log.error("refinement failed; the model in use stays", exc_info=error)
            raise RequestError(500, f"the refinement failed: {error}")
        return future.result()

    def _commit(self, leadership: Leadership, refined: Refined) -> None:
        store, users = self._store, self._store.whole_census().sizes()
        self.previews.keep_map(store.catalogue)
        decision = catalogue.refined(store.catalogue, store.model, refined, users)
        leadership.commit(self._pipeline.prepare_decision(decision))
        self._pipeline.metrics.refinements.labels(refined.verdict).inc()
        if model := refined.model:
            changes = [f"{change.kind} {change.segment}" for change in model.changes]
            log.info(
                "model published",
                model=model.version,
                segments=len(model.ids),
                cost=round(model.cost, 4),
                changes=", ".join(changes) or None,
            )
