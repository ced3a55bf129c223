"""A worker's duties while one assignment lasts, beside consuming."""

import math
from typing import TYPE_CHECKING

from cordstream.daemon.cluster import rounds
from cordstream.daemon.cluster.changelog import needs_copy
from cordstream.daemon.cluster.control import Ask
from cordstream.daemon.cluster.intake import Intake
from cordstream.daemon.cluster.outlet import Outlet
from cordstream.daemon.cluster.rounds import Part, Round
from cordstream.daemon.housekeeper import Job
from cordstream.daemon.pipeline import Step
from cordstream.logs import log
from cordstream.model.catalogue import Catalogue, Decision
from cordstream.model.census import Census
from cordstream.schema.errors import InputError, RequestError
from cordstream.store import codec

if TYPE_CHECKING:
    from cordstream.daemon.cluster.worker import Worker

_ROUND_S, _FORCED_ROUND_S = 30, 110
_CENSUS_S, _CENSUS_BYTES_PER_S = 1, 20_000


class Tenure:
    def __init__(self, worker: "Worker", outlet: Outlet, homes: list[int]) -> None:
        self._worker, self._store, self._control = worker, worker.store, worker.session.control
        self.outlet, self.homes = outlet, homes
        self.intake = Intake(worker.pipeline, worker.session, homes)
        self._alone = len(homes) == self._store.layout.homes
        self._told: dict[int, bytes] = {}  # each home's census, as last sent
        self._tell_at = 0.0
        self._copying = False

    def begin(self) -> None:
        store, shared = self._store, self._control.get("catalogue", Catalogue) or Catalogue()
        if self._worker.leads and (store.catalogue.serial > shared.serial or store.notes.unlogged):
            self.outlet(Step(decision=Decision(store.catalogue, store.model)))  # as from `fit`
        self.attend(self._control.names(""))

    def attend(self, changed: list[str]) -> None:
        """`changed` are the control topic's new names."""
        worker = self._worker
        for name in changed if self.homes else ():
            if name == "round" and not worker.leads and (round := self._control.get(name, Round)):
                self._spawn(self._take_part(round))
            if name.startswith("ask/") and worker.leads:
                self._spawn(self._answer(name.removeprefix("ask/")))
        if not self._alone and worker.clock.steady() >= self._tell_at:
            self._tell_census()
        for home, place in self._store.notes.logs.items():
            users = self._census(home).total + self._store.unfolded()
            if not self._copying and needs_copy(place, users, worker.clock.now_ms()):
                self._copying = True
                self._spawn(self._copy(home))

    def _spawn(self, job: Job) -> None:
        self._worker.spawn(self._worker.during_tenure(job, self))

    def _put(self, name: str, value: object) -> None:
        self.outlet.transact([self._control.put(name, value)], [])

    def _copy(self, home: int) -> Job:
        yield from self.outlet.copy(home)
        self._copying = False

    def _census(self, home: int) -> Census:
        return self._store.counts.get(home) or Census.empty(self._store.cells)

    def _tell_census(self) -> None:
        now = {home: codec.dumps(self._census(home)) for home in self.homes}
        news = [home for home in self.homes if now[home] != self._told.get(home)]
        sent = sum(len(now[home]) for home in news)
        self._tell_at = self._worker.clock.steady() + max(_CENSUS_S, sent / _CENSUS_BYTES_PER_S)
        if news:
            name, control = self._worker.session.layout_name, self._control
            messages = [control.put(f"members/{h}", (name, self._census(h))) for h in news]
            self.outlet.transact(messages, [])
            self._told = now

    def _answer(self, ticket: str) -> Job:
        ask = self._control.get(f"ask/{ticket}", Ask)
        answered = self._control.names(f"answer/{ticket}")
        if ask and not answered and ask.expires_ms > self._worker.clock.now_ms():
            try:
                answer = 200, (yield from self._worker.govern(ask.action, ask.arguments))
            except (RequestError, InputError) as error:
                answer = getattr(error, "status", 422), str(error)
            self._put(f"answer/{ticket}", answer)

    def _own_snapshot(self, forced: bool) -> Job:
        if forced:
            yield from self._worker.drained(math.inf)
        yield from self._worker.housekeeper.folded()
        return self._worker.pipeline.snapshot()

    def _take_part(self, round: Round) -> Job:
        snapshot = yield from self._own_snapshot(round.forced)
        self._put(f"part/{self.homes[0]}", Part.of(round, self.homes, snapshot))

    def gather(self, forced: bool) -> Job:
        if self._alone:
            return (yield from self._own_snapshot(forced))
        if forced:  # in a first round, each worker forwards what it holds of the others' users
            yield from self._round(Round(forced))
        return (yield from self._round(Round(forced)))

    def _round(self, round: Round) -> Job:
        clock, layout = self._worker.clock, self._store.layout
        self._put("round", round)
        parts = {"": Part.of(round, self.homes, (yield from self._own_snapshot(round.forced)))}
        deadline = clock.steady() + (_FORCED_ROUND_S if round.forced else _ROUND_S)
        seen: dict[str, object] = {}
        while clock.steady() < deadline:
            for name in self._control.names("part/"):
                if seen.get(name) is not (stamp := self._control.stamp(name)):
                    seen[name], part = stamp, self._control.get(name, Part)
                    parts |= {name: part} if part else {}
            if merged := rounds.merge(list(parts.values()), round, layout.schema, layout.homes):
                return merged
            yield
        self._worker.pipeline.metrics.refinements.labels("failed").inc()
        log.warning("no refinement: some workers sent no summary, or have other topics")
        raise RequestError(503, "some workers sent no summary in time")
