"""A node as other threads see it. They read its latest report, and queue work for its loop."""

import shutil
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from cordstream.config import Config
from cordstream.node.controls import Controls
from cordstream.node.jobs import Job
from cordstream.node.monitor import Monitor
from cordstream.node.role import Input
from cordstream.records.topic_history import TopicHistory
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import CordstreamError, RequestError
from cordstream.schema.status import HealthSample, Status
from cordstream.schema.topics import Schema
from cordstream.wire.profiles import Decoders, ProfileDecoder

if TYPE_CHECKING:
    from cordstream.node.event_input import EventInput

_ASK_LAG_S, _TAKE_UP_S = 1.5, 15
_STUCK_S = 120  # longer than any wait for Kafka within one step
_SAMPLE_EVERY_S, _KEPT_SAMPLES = 2, 450


class Queued(NamedTuple):
    make_job: Callable[[Controls], Job]
    result: Future[Any]


class Frontend:
    def __init__(self, folder: Path, config: Config, monitor: Monitor) -> None:
        self._folder, self.monitor, self.config = folder, monitor, config
        self._decoders = Decoders(config.consent.required)
        self._events: EventInput | None = None
        self._queue: deque[Queued] = deque()
        self._arrived = threading.Event()
        self._lag_threads = ThreadPoolExecutor(2, "lag")
        self.samples: tuple[HealthSample, ...] = ()

    def on_loop(self, make_job: Callable[[Controls], Job]) -> Any:
        """Have the loop run a job, and wait for its result."""
        if fault := self.monitor.report.disk_fault:
            raise RequestError(503, fault)
        result: Future[Any] = Future()
        self._queue.append(Queued(make_job, result))
        self._arrived.set()
        try:
            return result.result(_TAKE_UP_S)
        except TimeoutError:
            if result.cancel():  # the loop never took it up
                raise RequestError(429, "the daemon is too busy, or Kafka is too slow") from None
            return result.result()

    @property
    def _topics(self) -> TopicHistory:
        if (topics := self.monitor.report.topics) is None:
            raise RequestError(503, self.monitor.report.disk_fault or "the daemon is starting")
        return topics

    @property
    def decoder(self) -> ProfileDecoder:
        return self._decoders.of(self._topics)

    @property
    def event_input(self) -> EventInput:
        from cordstream.node.event_input import EventInput  # it loads pyarrow

        if (events := self._events) is None or events.topics is not self._topics:
            self._events = events = EventInput(self.config, self._topics, self.monitor)
        return events

    def submit(self, batch: Input, schema: Schema | None = None) -> None:
        """Returns once the batch, which was decoded under this schema, is durable."""

        def job(node: Controls) -> Job:
            if schema and schema != node.store.schema:
                raise RequestError(503, "the topics have just changed; try again")
            if isinstance(batch, ProfileBatch):
                node.refuse_blind_erasures(batch)
            yield from node.role.submit(batch)

        if len(batch):
            self.on_loop(job)

    def take_queued(self, wait_s: float) -> Iterator[Queued]:
        """For the loop's thread.

        It waits on an event. `SimpleQueue.get` has been seen to block for ever when a signal
        arrived just as its timeout ended.
        """
        self._arrived.wait(wait_s)
        self._arrived.clear()
        while self._queue:
            if (queued := self._queue.popleft()).result.set_running_or_notify_cancel():
                yield queued

    def stuck(self) -> str | None:
        silent_s = self.monitor.silent_s()
        return f"its loop, stuck for {silent_s:.0f} s" if silent_s > _STUCK_S else None

    def status(self) -> Status:
        """The lag is asked of the brokers each time, so a backlog of 0 is never out of date."""
        status, ask_lag, *_, disk_fault = self.monitor.report
        try:
            if status.kafka == "up":
                status = replace(status, lag=self._lag_threads.submit(ask_lag).result(_ASK_LAG_S))
        except TimeoutError, CordstreamError, RuntimeError:
            status = replace(status, kafka="down")
            if status.role == "worker":
                status = replace(status, ready=False, waiting_for="Kafka")
        if stuck := self.stuck():
            status = replace(status, ready=False, waiting_for=stuck)
        if disk_fault:
            status = replace(status, ready=False, waiting_for=f"the disk: {disk_fault}")
        backlog = status.backlog + sum(records for *_, records in status.lag) + len(self._queue)
        skipped, unmatched = self.monitor.skips()
        return replace(
            status,
            skipped=skipped,
            unmatched=unmatched,
            backlog=max(backlog, int(not status.ready)),
            state_bytes=sum(path.stat().st_size for path in self._folder.glob("state.db*")),
            disk_free_bytes=shutil.disk_usage(self._folder).free,
        )

    def sample_until(self, stopped: Callable[[float], bool]) -> None:
        """Keep the last quarter of an hour, for the dashboard."""
        clock, metrics = self.monitor.clock, self.monitor.metrics
        before, then = Counter[str](), clock.steady()
        while not stopped(_SAMPLE_EVERY_S):
            status, totals, now = self.status(), Counter(metrics.totals()), clock.steady()
            rejected = (new := totals - before).pop("rejected", 0)
            sample = HealthSample(
                at_ms=clock.now_ms(),
                records_per_second=round(new.total() / (now - then), 1),
                rejected_per_second=round(rejected / (now - then), 1),
                users=status.users,
                lag=sum(records for *_, records in status.lag),
                backlog=status.backlog,
                entries=status.summary.entries,
                radius=status.summary.radius,
            )
            self.samples, before, then = (*self.samples, sample)[-_KEPT_SAMPLES:], totals, now
