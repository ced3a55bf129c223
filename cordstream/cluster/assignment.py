"""A worker's last phase: it owns some homes, and consumes for them until the group rebalances."""

import dataclasses
import math
from contextlib import closing
from functools import partial

import numpy as np

from cordstream.cluster import rounds
from cordstream.cluster.census_sharing import CensusSharing
from cordstream.cluster.compaction import Nudging, Vouching
from cordstream.cluster.control import Request
from cordstream.cluster.group import GroupMember
from cordstream.cluster.intake import Intake
from cordstream.cluster.publisher import Publisher
from cordstream.cluster.republishing import Republishing
from cordstream.cluster.rounds import Part, Round
from cordstream.cluster.seed_search import SeedSearch
from cordstream.commands.encoding import decode_command, encode_answer, encode_error
from cordstream.logs import Throttled, log
from cordstream.model.catalogue import Catalogue, Decision
from cordstream.node.jobs import STOPS_THE_NODE, Job, wait
from cordstream.node.pipeline import Step
from cordstream.node.role import Execute, Polled, RoleContext
from cordstream.schema.batch import ALLOW, ERASE, SUPPRESS, ProfileBatch
from cordstream.schema.errors import CordstreamError, RequestError
from cordstream.transports.kafka.interface import KafkaError, Offsets, Records
from cordstream.transports.registry import RegistryError

_BEHIND_RECORDS = 20_000
_ROUND_S, _FORCED_ROUND_S = 30, 110
_NOTE_LOG_ENDS_EVERY_S = 2
_SILENCE_S = 0.1
_RETRY_REGISTRY_S = 1


class Assignment:
    """The worker that owns home 0 leads. Jobs that `during` wraps end with the assignment."""

    waiting_for = None

    def __init__(
        self, context: RoleContext, member: GroupMember, homes: list[int], publisher: Publisher
    ) -> None:
        self._context, self._pipeline, self._store = (
            context,
            context.pipeline,
            context.pipeline.store,
        )
        self._clock, self._control = context.pipeline.clock, member.connection.control
        self.member, self.homes, self._publisher = member, homes, publisher
        self.positions: Offsets = dict(publisher.offsets)  # committed
        self.leads, self._alone = 0 in homes, len(homes) == self._store.layout.homes
        self._intake = Intake(context, member.connection, homes)
        self._census = CensusSharing(context.pipeline, member.connection, publisher, homes)
        self._note_log_ends_at = self._clock.steady()
        self._republishing = Republishing(context.pipeline, member.connection, publisher, homes)
        self._nudging = Nudging(member.connection, self._clock)
        self._vouching = Vouching(member.connection, publisher, self._clock)
        self._seed_search = SeedSearch(context.pipeline, member.connection, homes)
        self.find_seeds = self._seed_search.find
        self._names = member.connection.names
        self._forwarded_ends: Offsets | None = None  # until they are reached
        self._polled_at: dict[str, float] = {}  # by Kafka topic
        self._paused_until: float | None = None  # while the schema registry is away
        self._warn = Throttled("input is paused until the schema registry answers", per_minute=4)
        self._copying = self._ended = self._gathering = False

    @property
    def republishing(self) -> bool:
        return self._republishing.pending

    def begin(self, execute: Execute) -> None:
        store, shared = self._store, self._control.get("catalogue", Catalogue) or Catalogue()
        step = Step(messages=self._republishing.unmarking(), offsets=self.positions)
        if self.leads and (store.catalogue.serial > shared.serial or self.republishing):
            # This state has decisions that Kafka lacks, as after `fit`, or has in another format.
            step.decision = Decision(store.catalogue, store.model)
        if self.positions:
            self._publisher.publish(step)
        with store.transaction():
            store.forget_offsets({topic for topic, _ in store.offsets()})
            store.put_offsets(self.positions)
        forwarded = {at: n for at, n in self.positions.items() if at[0] == self._names.homes}
        self.member.consumer.read_from(forwarded)
        self._forwarded_ends = self.member.connection.admin.latest(forwarded, stable=False)
        self._read_input_once_due()
        if self.republishing:
            self._start(self._republishing.run(self.drained(_ROUND_S)))
        self._attend(self._control.names(""), execute)

    def close(self) -> None:
        self._ended = True

    def commit(self, step: Step) -> None:
        self._pipeline.commit(step, self._publisher.publish)

    def consume(self, polled: dict[str, Records], changed: list[str], execute: Execute) -> Polled:
        """`changed` are the control topic's new names."""
        if self._clock.steady() >= self._note_log_ends_at:
            self._note_log_ends_at = self._clock.steady() + _NOTE_LOG_ENDS_EVERY_S
            self._publisher.note_log_ends(self.homes)
        paused = self._paused_until is not None
        if not paused:
            self._take(polled)
        elif self._clock.steady() >= (self._paused_until or 0):
            self._paused_until = None
            self.member.consumer.read_from(self.positions)
        self._read_input_once_due()
        self._attend(changed, execute)
        if paused:
            return Polled()
        behind = sum(len(records.keys) for records in polled.values()) >= min(
            _BEHIND_RECORDS, self._pipeline.pace.rows
        )
        return Polled(waited=True, consumed=bool(polled), behind=behind)

    @property
    def rows(self) -> int:
        """How many records to poll. A paused worker polls only to stay in its group."""
        return self._pipeline.pace.rows if self._paused_until is None else 1

    def _take(self, polled: dict[str, Records]) -> None:
        if (positions := {**self.positions, **self.member.consumer.positions()}) == self.positions:
            return
        self._verify_after_silence(polled)
        began = self._clock.steady()
        try:
            step = self._intake.step(polled)
        except RegistryError as error:  # a slow failure must not take up all of the loop's time
            now = self._clock.steady()
            self._paused_until = now + max(_RETRY_REGISTRY_S, 3 * (now - began))
            self._warn(cause=str(error))
            self._pipeline.metrics.faults.labels("registry").inc()
            return
        step.offsets = positions
        self.commit(step)
        self.positions = positions
        self._polled_at |= dict.fromkeys(polled, self._clock.steady())

    def _read_input_once_due(self) -> None:
        """What a partition's last reader forwarded comes before what follows it there."""
        ends = self._forwarded_ends
        if ends is not None and all(self.positions[at] >= end for at, end in ends.items()):
            self._forwarded_ends = None
            self.member.consumer.read_from(self.positions)

    def _verify_after_silence(self, polled: dict[str, Records]) -> None:
        """A client reads on from its old offset in a recreated topic, after a pause."""
        now = self._clock.steady()
        if any(now > self._polled_at.get(topic, -math.inf) + _SILENCE_S for topic in polled):
            self.member.connection.verify()

    def erase_at_once(self, batch: ProfileBatch) -> None:
        """An erasure takes effect now, however long the queue before its tombstone is."""
        erasures = batch[np.isin(batch.kinds, (ERASE, SUPPRESS, ALLOW))]
        levels = np.zeros((len(erasures), len(self._store.schema)), np.uint8)
        users = self._pipeline.users_of(dataclasses.replace(erasures, levels=levels))
        if own := users[self._intake.owns(users)]:
            step = self._pipeline.prepare(own)
            step.outcomes.clear()  # it is counted when the tombstone is consumed
            self.commit(step)

    def drained(self, most_s: float) -> Job:
        """Wait until all that is now in this worker's partitions has been consumed."""
        ends = self.member.connection.admin.latest(self.positions)

        def consumed() -> bool:
            return self._ended or all(self.positions.get(at, n) >= n for at, n in ends.items())

        yield from wait(self._clock, consumed, most_s)

    def during(self, job: Job) -> Job:
        with closing(job):
            while not self._ended:
                try:
                    next(job)
                except StopIteration as end:
                    return end.value
                yield
        raise RequestError(503, "the workers rebalanced; try again")

    def gather(self, forced: bool) -> Job:
        if self._alone:
            return (yield from self._own_snapshot(forced))
        self._gathering = True
        try:
            if forced:  # in a first round, each worker forwards what it holds of the others' users
                yield from self._lead_round(Round(forced))
            return (yield from self._lead_round(Round(forced)))
        finally:
            self._gathering = False

    def _attend(self, changed: list[str], execute: Execute) -> None:
        for name in changed if self.homes else ():
            if name == "round" and not self.leads and (round := self._control.get(name, Round)):
                self._start(self._join_round(round))
            if name.startswith("seeds/ask/") and not self.leads:
                self._start(self._seed_search.answer(name))
            if name.startswith("command/") and self.leads:
                self._start(self._reply(name.removeprefix("command/"), execute))
        if not self._alone:
            self._census.share_if_due()
        if self.leads:
            self._nudging.nudge_if_due()
            self._seed_search.tidy()
            if not self._gathering and (used := self._control.names("summary/")):
                self.member.connection.post(*map(self._control.delete, used))  # they hold profiles
                self._control.forget(used)
        if self._vouching.due and self.positions:
            self._start(self._vouching.vouch(partial(self.drained, math.inf)))
        store = self._store
        for home, position in store.progress.logs.items():
            users = store.census_of(home).total + store.unfolded()
            if not self._copying and position.needs_copy(users, self._clock.now_ms()):
                self._copying = True
                self._start(self._copy(home))

    def _start(self, job: Job) -> None:
        self._context.jobs.start(self.during(job))

    def _put(self, name: str, value: object) -> None:
        self._publisher.transact([self._control.put(name, value)], [])

    def _copy(self, home: int) -> Job:
        yield from self._publisher.copy(home)
        self._copying = False

    def _reply(self, ticket: str, execute: Execute) -> Job:
        """Run another node's command. It gets a reply even if the command fails or is unknown."""
        request = self._control.get(f"command/{ticket}", Request)
        answered = self._control.names(f"reply/{ticket}")
        if not request or answered or request.expires_ms <= self._clock.now_ms():
            return
        try:
            reply = encode_answer((yield from execute(decode_command(request.command))))
        except (KafkaError, *STOPS_THE_NODE):
            raise  # the next leader runs it again
        except CordstreamError as error:
            reply = encode_error(error)
        self._put(f"reply/{ticket}", reply)

    def _own_snapshot(self, forced: bool) -> Job:
        if forced:
            yield from self.drained(math.inf)
        yield from self._context.folding.finished()
        return self._pipeline.snapshot()

    def _join_round(self, round: Round) -> Job:
        snapshot = yield from self._own_snapshot(round.forced)
        self._put(f"summary/{self.homes[0]}", Part.of(round, self.homes, snapshot))

    def _lead_round(self, round: Round) -> Job:
        control, layout = self._control, self._store.layout
        self._put("round", round)
        parts = {"": Part.of(round, self.homes, (yield from self._own_snapshot(round.forced)))}
        deadline = self._clock.steady() + (_FORCED_ROUND_S if round.forced else _ROUND_S)
        seen: dict[str, object] = {}
        while self._clock.steady() < deadline:
            for name in control.names("summary/"):
                if seen.get(name) is not (stamp := control.stamp(name)):
                    seen[name], part = stamp, control.get(name, Part)
                    parts |= {name: part} if part else {}
            if merged := rounds.merge(list(parts.values()), round, layout.schema, layout.homes):
                return merged
            yield
        self._pipeline.metrics.refinements.labels("failed").inc()
        log.warning("no refinement: some workers sent no summary, or have other topics")
        raise RequestError(503, "some workers sent no summary in time")
