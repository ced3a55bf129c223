"""Counting each audience's users, and serving those that have enough.

A rule may depend on the time and on the model, so its size cannot be kept up to date change by
change. Each worker reads through its homes instead, and shares what it has counted.
"""

import math
from collections.abc import Iterator

import numpy as np

from cordstream.audiences.editing import serving
from cordstream.node.maintenance.task import Turn
from cordstream.node.pipeline import Commit, Pipeline, Step

_USERS_AT_ONCE = 10_000
_QUIET_AFTER_S, _LEAST_PAUSE_S, _DECIDE_EVERY_S = 0.1, 1, 0.25
_REST_WHEN_QUIET, _REST_WHEN_BUSY = 3, 50  # times what the last pass took


class AudienceCounting:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._store, self._clock = pipeline, pipeline.store, pipeline.clock
        self._pass: Iterator[Step | None] | None = None
        self._asked: object = None  # what the last pass was to count
        self._appended, self._work_s = -1, 0.0
        self._ended_at = self._decided_at = -math.inf

    @property
    def pending(self) -> bool:
        """Whether the counts have yet to follow a change of the users or of the audiences."""
        changed = self._asked != self._wanted() or self._appended != self._store.appended
        return bool(self._store.matcher and (changed or self._pass))

    def _wanted(self) -> object:
        return self._store.matcher, self._store.serving.served

    def due(self, turn: Turn) -> bool:
        if not (turn.commit and self._store.matcher):
            return False
        return self._counts(turn) or (turn.leads and turn.now >= self._decided_at + _DECIDE_EVERY_S)

    def _counts(self, turn: Turn) -> bool:
        if self._pass or self._asked != self._wanted():
            return True
        assert self._store.matcher
        rested_s, age_s = turn.now - self._ended_at, self._store.matcher.shortest_age_s
        if self.pending and turn.now >= turn.input_at + _QUIET_AFTER_S:
            return rested_s >= _REST_WHEN_QUIET * self._work_s
        stale = self.pending or (age_s is not None and rested_s > age_s / 100)
        return stale and rested_s >= max(_REST_WHEN_BUSY * self._work_s, _LEAST_PAUSE_S)

    def step(self, turn: Turn) -> bool:
        assert turn.commit
        if self._counts(turn):
            self._advance(turn.commit)
        if turn.leads and not self._pass:
            store, self._decided_at = self._store, turn.now
            if decision := serving(
                store.catalogue, store.audience_sizes(), store.serving.least_users
            ):
                turn.commit(self._pipeline.prepare_decision(decision))
        return self._pass is not None

    def _advance(self, commit: Commit) -> None:
        if self._pass is None or self._asked != self._wanted():
            self._asked, self._appended = self._wanted(), self._store.appended
            self._pass, self._work_s = self._count(), 0.0
        began = self._clock.steady()
        step = next(self._pass)
        self._ended_at = self._clock.steady()
        self._work_s += self._ended_at - began
        if step is not None:
            self._pass, self._asked = None, None  # in case the commit fails
            if step.sizes:
                commit(step)
            self._asked = self._wanted()

    def _count(self) -> Iterator[Step | None]:
        """The last item holds the counts that have changed."""
        store, step, matcher = self._store, Step(), self._store.matcher
        assert matcher
        revisions = [audience.revision for audience in store.catalogue.audiences.values()]
        for home in store.serving.served:
            counts = np.zeros(len(matcher.ids), np.int64)
            cursor, end = store.addresses.span_of(home)
            while cursor < end:
                users, cursor = store.read_on(cursor, end, _USERS_AT_ONCE)
                records = users.records[store.alive(users.records, self._clock.now_ms())]
                members = matcher.members(store.scored(records, self._clock.now_ms()))
                counts += members.sum(axis=1, dtype=np.int64)
                yield None
            sizes = dict(
                zip(matcher.ids, zip(revisions, counts.tolist(), strict=True), strict=True)
            )
            if sizes != store.blob(f"sizes/{home}", dict[str, tuple[int, int]]):
                step.sizes[home] = sizes
        yield step
