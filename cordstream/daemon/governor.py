"""Decisions for the whole audience, one at a time: refining, and what operators ask for."""

from concurrent.futures import Executor
from typing import Any

from msgspec.structs import replace

from cordstream.compiled import Array
from cordstream.daemon.housekeeper import Job
from cordstream.daemon.link import Link
from cordstream.logs import log
from cordstream.model import catalogue
from cordstream.model.model import Model
from cordstream.model.refinement import Outcome, Refinement, moved_share
from cordstream.model.snapshot import Snapshot
from cordstream.schema.errors import CordstreamError, RequestError
from cordstream.schema.limits import MAX_SEGMENTS
from cordstream.views.documents import describe_model

_SETTLE_S = 2  # an answer waits this long for the counts to follow a new model


class Governor:
    def __init__(self, link: Link, executor: Executor) -> None:
        self._link, self._executor = link, executor
        self._pipeline, self._store, self._clock = link.pipeline, link.store, link.pipeline.clock
        self._settings = replace(
            self._pipeline.config.model, min_segment_users=self._store.facts.least_users
        )
        self._busy = False
        every, refined_ms = self._settings.refine_every, self._store.checkpoint.refined_ms
        waited = (self._clock.now_ms() - refined_ms) / 1000 if refined_ms else 0
        self._refine_at = self._clock.steady() + min(max(every - waited, every / 10), every)

    @property
    def due(self) -> bool:
        return self._link.leads and not self._busy and self._clock.steady() >= self._refine_at

    def run(self, action: str, arguments: dict[str, Any]) -> Job:
        while self._busy:
            yield
        self._busy = True
        try:
            return (yield from getattr(self, f"_{action}")(**arguments))
        finally:
            self._busy = False

    def _refine(self, forced: bool = True, cells: list[int] | None = None) -> Job:
        """Refine, from an analyst's map cells if given."""
        picked = None if cells is None else self._neurons(cells)
        try:
            snapshot = yield from self._link.gather(forced)
            awaited = 0 if forced else self._store.catalogue.awaited_users
            if snapshot.points.users >= max(self._store.facts.least_users, awaited):
                self._record((yield from self._compute(snapshot, picked)))
        finally:
            self._refine_at = self._clock.steady() + self._settings.refine_every
        return (yield from self._answer(wait=forced))

    def _preview(self, cells: list[int]) -> Job:
        picked, last = self._neurons(cells), self._model()
        snapshot = yield from self._link.gather(False)
        if not snapshot.points.users:
            raise RequestError(409, "there are no users")
        outcome = yield from self._compute(snapshot, picked)
        return self._comparison(snapshot, last, outcome.model)

    def _compare(self, version: int) -> Job:
        last, other = self._model(), self._model(version)
        return self._comparison((yield from self._link.gather(False)), last, other)

    def _pin(self, version: int | None = None) -> Job:
        last, wanted, now_ms = self._model(), self._model(version), self._clock.now_ms()
        self._pipeline.decide(catalogue.pinned(self._store.catalogue, last, wanted, now_ms))
        log.info("model pinned", wanted=wanted.version, model=self._store.catalogue.version)
        return (yield from self._answer())

    def _unpin(self) -> Job:
        self._pipeline.decide(catalogue.unpinned(self._store.catalogue))
        log.info("model unpinned")
        return (yield from self._answer(wait=False))

    def _rename(self, segment: int, name: str | None) -> Job:
        self._pipeline.decide(
            catalogue.renamed(self._store.catalogue, self._model(), segment, name)
        )
        yield from ()
        return {"id": segment, "name": self._store.catalogue.name(self._model(), segment)}

    def _compute(self, snapshot: Snapshot, picked: Array | None) -> Job:
        store, started = self._store, self._clock.steady()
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
        self._pipeline.metrics.refinement_seconds.observe(self._clock.steady() - started)
        if error := future.exception():
            self._pipeline.metrics.refinements.labels("failed").inc()
            log.error("refinement failed; the model in use stays", exc_info=error)
            raise CordstreamError(f"the refinement failed: {error}")
        return future.result()

    def _record(self, outcome: Outcome) -> None:
        store = self._store
        users = store.whole_census().sizes()
        self._pipeline.decide(catalogue.refined(store.catalogue, store.model, outcome, users))
        self._pipeline.metrics.refinements.labels(outcome.verdict).inc()
        if model := outcome.model:
            changes = [f"{change.kind} {change.segment}" for change in model.changes]
            log.info(
                "model published",
                model=model.version,
                segments=len(model.ids),
                cost=round(model.cost, 4),
                changes=", ".join(changes) or None,
            )

    def _answer(self, wait: bool = True) -> Job:
        deadline, store = self._clock.steady() + _SETTLE_S, self._store
        while wait and store.notes.sweep.shards_left and self._clock.steady() < deadline:
            yield
        if wait and not store.notes.sweep.shards_left:
            yield from self._link.housekeeper.folded()
        return {"model": store.catalogue.version}

    def _model(self, version: int | None = None) -> Model:
        model = self._store.model if version is None else self._store.stored_model(version)
        if model is None and version is None:
            raise RequestError(409, "there is no model yet")
        if model is None:
            raise RequestError(
                404, f"model {version} is not kept; there are {self._store.versions()}"
            )
        return model

    def _neurons(self, cells: list[int]) -> Array:
        neurons, cells = self._store.checkpoint.neurons, sorted(set(cells))
        if not len(neurons):
            raise RequestError(409, "there is no map yet")
        if not 0 < len(cells) <= MAX_SEGMENTS or cells[0] < 0 or cells[-1] >= len(neurons):
            raise RequestError(422, f"pick 1 to {MAX_SEGMENTS} cells, from 0 to {len(neurons) - 1}")
        return neurons[cells]

    def _comparison(self, snapshot: Snapshot, last: Model, other: Model) -> dict[str, Any]:
        points = snapshot.sharpest()
        moved = moved_share(points, last, other) if points.users else 0
        return describe_model(other, self._store.catalogue, self._store.facts.min_weight) | {
            "moved_share": round(moved, 4),
            "moved_users": round(moved * points.users),
            "added": [segment for segment in other.ids if segment not in last.ids],
            "removed": [segment for segment in last.ids if segment not in other.ids],
        }
