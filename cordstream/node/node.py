"""One state and all that works on it, advanced a step at a time on one thread.

The daemon and the crash simulation drive the same node.
"""

from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from cordstream.commands.definitions import Command, RefineOnTimer
from cordstream.config import Config
from cordstream.node.controls import Controls
from cordstream.node.handlers import execute
from cordstream.node.jobs import Job, Jobs
from cordstream.node.maintenance.schedule import Maintenance
from cordstream.node.monitor import Monitor, Report
from cordstream.node.opening import open_state
from cordstream.node.pipeline import Pipeline
from cordstream.node.refiner import Refiner
from cordstream.node.role import Polled, RoleContext, RoleFactory
from cordstream.store.database import explained
from cordstream.transports.kafka.interface import KafkaError
from cordstream.views.status import describe_status

DAEMON_LEAST_USERS = 50
_IDLE_S, _WAITING_S = 0.02, 0.002  # between steps: with nothing to do, and while a job waits
_LINGER_S = 0.025  # between commits of a light stream, each of which costs us and the brokers


class Node:
    def __init__(
        self,
        folder: Path,
        config: Config,
        make_role: RoleFactory,
        monitor: Monitor,
        executor: Executor,
    ) -> None:
        self._monitor, self._clock, self._pause_s = monitor, monitor.clock, 0.0
        with explained(folder), ExitStack() as on_failure:
            self.store = on_failure.enter_context(open_state(folder, config, DAEMON_LEAST_USERS))
            pipeline = Pipeline(self.store, config, monitor.clock, monitor.metrics)
            self.jobs, self.maintenance = Jobs(), Maintenance(pipeline)
            self.role = make_role(
                RoleContext(pipeline, self.jobs, self.maintenance.folding, monitor)
            )
            self.controls = Controls(
                pipeline, self.role, self.maintenance, Refiner(pipeline, executor), executor
            )
            on_failure.pop_all()
        monitor.watch(lambda: self.store.connection.total_changes)
        self._report()

    def execute(self, command: Command) -> Job:
        return execute(self.controls, command)

    def step(self) -> float:
        """Returns how long the caller may wait before the next step."""
        began, polled = self._clock.steady(), Polled()
        with explained(self.store.folder):
            try:
                polled = self.role.poll(self._pause_s, self.execute)
                self._work(polled)
                self._report()
            except KafkaError as error:
                self.role.fail(error)
                self._report()
            finally:  # after the report, so that a caller's next look includes what it asked for
                self.jobs.hand_over_results()
        if polled.consumed and not polled.behind and self._pause_s == _IDLE_S:
            return max(began + _LINGER_S - self._clock.steady(), 0)
        return 0 if polled.waited else self._pause_s

    def _work(self, polled: Polled) -> None:
        if self.role.leads and self.controls.refiner.due and not self.controls.deciding:
            self.jobs.start(self.execute(RefineOnTimer()))
        finished = self.jobs.advance(self.role.fail)
        busy, role = polled.consumed or finished, self.role
        worked = self.maintenance.step(busy, polled.behind, role.commit, role.leads)
        self._pause_s = 0 if worked else _WAITING_S if self.jobs else _IDLE_S

    def _report(self) -> None:
        store, standing = self.store, self.role.standing
        status = describe_status(store, store.users, store.summary.tree)
        to_publish = self.maintenance.sweeping.backlog if standing.name == "worker" else 0
        counting = self.role.commit and self.maintenance.audience_counting.pending
        status = replace(
            status,
            role=standing.name,
            kafka=standing.kafka,
            offsets=[(*at, offset) for at, offset in sorted(standing.positions.items())],
            leader=self.role.leads,
            ready=not standing.waiting_for,
            waiting_for=standing.waiting_for or status.waiting_for,
            refine_every_s=float(self.controls.pipeline.config.model.refine_every),
            publish_backlog=to_publish,
            backlog=status.backlog
            + to_publish
            + bool(standing.waiting_for or standing.republishing or store.unabsorbed or counting),
        )
        self._monitor.publish(Report(status, standing.lag, store.topics, store.ledger.campaigns))

    def close(self) -> None:
        self.jobs.abandon()
        self.role.close()
        self.store.connection.close()
