"""One state and all that works on it, advanced a step at a time on one thread.

The daemon and the crash simulation drive the same node.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cordstream.clock import Clock
from cordstream.config import Config
from cordstream.daemon.governor import Governor
from cordstream.daemon.housekeeper import Housekeeper, Job
from cordstream.daemon.link import Lag, Link
from cordstream.daemon.opening import open_state
from cordstream.daemon.pipeline import Pipeline
from cordstream.metrics import Metrics
from cordstream.schema.errors import CordstreamError, RequestError
from cordstream.schema.status import Status
from cordstream.store.database import DamagedError, DiskError, explained
from cordstream.transports.kafka.interface import KafkaError, RefusedError
from cordstream.views.documents import describe_status

LinkFactory = Callable[[Pipeline, Housekeeper], Link]
DAEMON_LEAST_USERS = 50
_IDLE_S, _WAITING_S = 0.02, 0.002
_LINGER_S = 0.025  # between commits of a light stream, each of which costs us and the brokers


class Node:
    def __init__(
        self,
        folder: Path,
        config: Config,
        make_link: LinkFactory,
        clock: Clock,
        metrics: Metrics,
        executor: Executor,
    ) -> None:
        with explained(folder), ExitStack() as on_failure:
            self.store = on_failure.enter_context(open_state(folder, config, DAEMON_LEAST_USERS))
            self.pipeline = Pipeline(self.store, config, clock, metrics)
            self.housekeeper = Housekeeper(self.pipeline)
            self.link = make_link(self.pipeline, self.housekeeper)
            self.governor = Governor(self.link, executor)
            self.link.spawn, self.link.govern = self.spawn, self.governor.run
            self.link.start()
            on_failure.pop_all()
        self._jobs: dict[Job, Future[Any]] = {}
        self._pause_s = 0.0
        self.report = self._report()

    def spawn(self, job: Job, result: Future[Any] | None = None) -> Future[Any]:
        self._jobs[job] = result = result or Future()
        return result

    def step(self) -> float:
        """Returns how long the caller may wait before the next step."""
        with explained(self.store.folder):
            return self._step()

    def _step(self) -> float:
        finished: list[Callable[[], None]] = []
        polled, began = None, self.pipeline.clock.steady()
        try:
            polled = self.link.poll(self._pause_s)
            if self.governor.due:
                self.spawn(self.link.ask_leader("refine", {"forced": False}))
            self._advance(finished)
            worked = self.housekeeper.step(
                bool(polled or finished), self.link.behind, self.link.publishes
            )
            self._pause_s = 0 if worked else _WAITING_S if self._jobs else _IDLE_S
            self.report = self._report()
        except KafkaError as error:
            self.link.fail(error)
            self.report = self._report()
        finally:
            for finish in finished:  # after the report, so that a caller's next look includes it
                finish()
        if polled and self._pause_s == _IDLE_S and not self.link.behind:
            return max(began + _LINGER_S - self.pipeline.clock.steady(), 0)
        return self._pause_s if polled is None else 0

    def _advance(self, finished: list[Callable[[], None]]) -> None:
        for job, result in list(self._jobs.items()):
            try:
                next(job)
                continue
            except StopIteration as end:
                finished.append(lambda result=result, value=end.value: result.set_result(value))  # type: ignore[misc]
            except (RefusedError, DiskError, DamagedError):
                raise
            except KafkaError as error:
                self.link.fail(error)
                result.set_exception(RequestError(503, str(error)))
            except CordstreamError as error:
                result.set_exception(error)
            del self._jobs[job]

    def _report(self) -> tuple[Status, Callable[[], Lag]]:
        """The status and the way to its lag, as of one moment, for other threads to read."""
        store, link = self.store, self.link
        status = describe_status(store, store.users, store.summary.tree)
        status.role, status.kafka, status.leader = link.role, link.kafka, link.leads
        status.ready, status.waiting_for = (
            not link.waiting_for,
            link.waiting_for or status.waiting_for,
        )
        status.refine_every_s = float(self.pipeline.config.model.refine_every)
        status.publish_backlog = self.housekeeper.sweeper.backlog if link.role == "worker" else 0
        status.backlog += status.publish_backlog + bool(link.waiting_for or store.unabsorbed)
        return status, link.lag_probe()

    def close(self) -> None:
        for job, result in self._jobs.items():
            job.close()
            result.set_exception(RequestError(503, "the daemon is stopping, or its disk failed"))
        self.link.close()
        self.store.connection.close()
