"""The role of a member of the consumer group, which owns the homes that the group gives it.

A worker is always in one of these phases, of which the second is rare:

    Offline -> HandingOver -> Joining -> Restoring -> Assignment

A rebalance takes it back to Joining, and a failure of Kafka back to Offline.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field

from cordstream.cluster.assignment import Assignment
from cordstream.cluster.connection import Connection
from cordstream.cluster.connector import Connector
from cordstream.cluster.group import GroupMember
from cordstream.cluster.handing_over import HandingOver
from cordstream.cluster.restoring import Restoring
from cordstream.commands.definitions import Command
from cordstream.logs import log
from cordstream.node.jobs import Job, wait
from cordstream.node.pipeline import Commit
from cordstream.node.role import Execute, Input, Leadership, Polled, RoleContext, Standing
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import RequestError
from cordstream.transports.kafka.interface import Clients, KafkaError, Offsets, heartbeat_ms

_READ_BACK_S = 2  # how long an HTTP write waits to be consumed
_READY_S = 30  # how long a command waits for an assignment


@dataclass
class Offline:
    positions: Offsets = field(default_factory=dict)
    waiting_for = "Kafka"


@dataclass
class Joining:
    member: GroupMember
    positions: Offsets = field(default_factory=dict)
    waiting_for = "the consumer group"


Phase = Offline | HandingOver | Joining | Restoring | Assignment


class Worker:
    def __init__(self, context: RoleContext, clients: Clients, reattach: bool = False) -> None:
        self._context, self._clients, self._reattach = context, clients, reattach
        self._store, self._clock = context.pipeline.store, context.pipeline.clock
        self._connector = Connector(context.pipeline, clients, founds=True)
        self._phase: Phase = Offline()
        assert context.pipeline.config.kafka
        self._session_ms = int(1000 * context.pipeline.config.kafka.session_timeout)
        with self._store.transaction():
            self._store.serving.lease_until(0)

    @property
    def standing(self) -> Standing:
        lag = self._connector.lag_behind(self._phase.positions)
        republishing = isinstance(self._phase, Assignment) and self._phase.republishing
        return Standing(
            "worker",
            self._connector.kafka,
            self._phase.waiting_for,
            lag,
            self._phase.positions,
            republishing,
        )

    @property
    def commit(self) -> Commit | None:
        return self._phase.commit if isinstance(self._phase, Assignment) else None

    @property
    def leads(self) -> bool:
        return isinstance(self._phase, Assignment) and self._phase.leads

    def poll(self, timeout_s: float, execute: Execute) -> Polled:
        if isinstance(self._phase, Offline) and (made := self._connector.connect(self._reattach)):
            self._join(made)
        phase, polled = self._phase, Polled()
        if isinstance(phase, HandingOver):
            polled = Polled(waited=True)
            if phase.step():
                self._join(phase.connection)
        elif not isinstance(phase, Offline):
            polled = self._poll(phase, timeout_s, execute)
        self._renew_lease()
        return polled

    def _join(self, connection: Connection) -> None:
        if self._store.progress.orphaned:
            self._enter(HandingOver(self._context.pipeline, connection))
        else:
            self._enter(Joining(GroupMember(connection, self._store.progress.worker)))

    def _poll(
        self, phase: Joining | Restoring | Assignment, timeout_s: float, execute: Execute
    ) -> Polled:
        member = phase.member
        changed = self._connector.check(member.connection)
        records = member.consumer.poll(
            phase.rows if isinstance(phase, Assignment) else 1,
            0 if isinstance(phase, Restoring) else timeout_s,
        )
        if rebalance := member.consumer.take_rebalance():
            self._enter(Joining(member))  # what was polled is not committed, so it is read again
            if rebalance.settled:
                self._enter(Restoring(self._context, member, rebalance.partitions, self._reattach))
        elif isinstance(phase, Restoring):
            phase.follower.poll(timeout_s)
            if not phase.follower.remaining:
                self._begin(phase.finish(), execute)
            return Polled(waited=True, consumed=True)
        elif isinstance(phase, Assignment):
            return phase.consume(records, changed, execute)
        return Polled(waited=True, consumed=bool(records))

    def _enter(self, phase: Phase) -> None:
        left, self._phase = self._phase, phase
        if isinstance(left, Restoring | Assignment):
            left.close()

    def _begin(self, assignment: Assignment, execute: Execute) -> None:
        self._enter(assignment)
        assignment.begin(execute)
        self._reattach = False
        users = self._store.users + self._store.unfolded()
        log.info("consuming", homes=assignment.homes, leader=assignment.leads, users=users)

    def _renew_lease(self) -> None:
        """While the lease lasts, a user who is not in this state is known to be nowhere else."""
        serving, now_ms = self._store.serving, self._clock.now_ms()
        if isinstance(self._phase, Assignment):
            # The group counts from our last heartbeat, which may be a whole interval old.
            lease_ms = self._session_ms - heartbeat_ms(self._session_ms)
        elif isinstance(self._phase, Offline) and len(serving.served) == self._store.layout.homes:
            lease_ms = self._session_ms  # it has every home, and without Kafka nobody takes one
        else:
            return
        if (serving.lease_ms or 0) < now_ms + 0.8 * lease_ms:
            with self._store.transaction():
                serving.lease_until(now_ms + lease_ms)

    def submit(self, batch: Input) -> Job:
        yield from self._connector.send_to_input(batch)
        if not isinstance(assignment := self._phase, Assignment):
            return
        if isinstance(batch, ProfileBatch):
            assignment.erase_at_once(batch)
        layout = self._store.layout
        yield from assignment.drained(_READ_BACK_S)
        if self._store.layout != layout:  # these were the first clicks, and it has had to rejoin
            yield from wait(self._clock, lambda: isinstance(self._phase, Assignment), _READY_S)
            if isinstance(assignment := self._phase, Assignment):
                yield from assignment.drained(_READ_BACK_S)

    def on_leader(self, command: Command, run: Callable[[Leadership], Job]) -> Job:
        yield from wait(self._clock, lambda: isinstance(self._phase, Assignment), _READY_S)
        if not isinstance(assignment := self._phase, Assignment):
            raise RequestError(503, f"waiting for {assignment.waiting_for}")
        job = run(assignment) if assignment.leads else self._connector.send_to_leader(command)
        return (yield from assignment.during(job))

    def fail(self, error: KafkaError) -> None:
        self._enter(Offline())
        self._connector.fail(error)

    def close(self) -> None:
        connected = self._connector.kafka == "up"
        self._enter(Offline())
        self._connector.close()
        if connected:  # a static member does not leave the group by closing
            with suppress(KafkaError), closing(self._clients.admin()) as admin:
                admin.leave(self._store.progress.worker)
