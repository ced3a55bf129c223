"""Work that spans several turns of the node's loop."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any

from cordstream.clock import Clock
from cordstream.schema.errors import CordstreamError, RequestError
from cordstream.store.database import DamagedError, DiskError
from cordstream.transports.kafka.interface import KafkaError, RefusedError

type Job = Generator[None, None, Any]
"""A generator that yields whenever it has to wait, so that the loop goes on meanwhile."""

STOPS_THE_NODE = (RefusedError, DiskError, DamagedError)
"""These are faults of the node, not of the job that happened to meet them."""


def done(result: object = None) -> Job:
    """A job that has nothing to wait for."""
    yield from ()
    return result


def wait(clock: Clock, until: Callable[[], bool], most_s: float) -> Job:
    deadline = clock.steady() + most_s
    while not until() and clock.steady() < deadline:
        yield


class Jobs:
    def __init__(self) -> None:
        self._running: dict[Job, Future[Any]] = {}
        self._results: list[Callable[[], None]] = []

    def __len__(self) -> int:
        return len(self._running)

    def start(self, job: Job, result: Future[Any] | None = None) -> Future[Any]:
        self._running[job] = result = result or Future()
        return result

    def advance(self, on_kafka_error: Callable[[KafkaError], None]) -> bool:
        """Run each job until it next waits. Returns whether any of them came to its end."""
        for job, result in list(self._running.items()):
            try:
                next(job)
                continue
            except StopIteration as end:
                self._results.append(partial(result.set_result, end.value))
            except STOPS_THE_NODE:
                raise
            except CordstreamError as error:
                if isinstance(error, KafkaError):
                    on_kafka_error(error)
                result.set_exception(error)
            del self._running[job]
        return bool(self._results)

    def hand_over_results(self) -> None:
        """Wake those who wait for the jobs that have ended."""
        while self._results:
            self._results.pop(0)()

    def abandon(self) -> None:
        for job, result in self._running.items():
            job.close()
            result.set_exception(RequestError(503, "the daemon is stopping, or its disk failed"))
        self._running.clear()
