"""The daemon's answers to calls. They run on the callers' threads, and queue work for the loop."""

import queue
import shutil
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

from cordstream.daemon.housekeeper import Job
from cordstream.daemon.node import Node
from cordstream.metrics import Metrics
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import CordstreamError, RequestError
from cordstream.schema.status import Status
from cordstream.wire.bodies import split_messages
from cordstream.wire.profiles import ProfileDecoder

Order = tuple[Callable[[Node], Job], Future[Any]]
_GOVERNED = ("refine", "preview", "compare", "pin", "unpin", "rename")
_PROBE_S, _TAKE_UP_S = 1.5, 15
_SAMPLE_S, _SAMPLES = 2, 450


class Desk:
    def __init__(self, folder: Path, node: Node, metrics: Metrics) -> None:
        self._folder, self._metrics, self.node = folder, metrics, node
        self.orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self.trouble: str | None = None  # with the disk, while the node is closed
        self._decoder = ProfileDecoder(node.store.schema)
        self._prober = ThreadPoolExecutor(2, "probe")
        self._samples: deque[dict[str, float]] = deque(maxlen=_SAMPLES)

    def close_node(self) -> None:
        if not self.trouble:
            self.node.close()

    def answer(self, action: str, arguments: dict[str, Any]) -> Any:
        if action in _GOVERNED:
            return self._order(lambda node: node.link.ask_leader(action, arguments))
        return getattr(self, action)(**arguments)

    def _order(self, make_job: Callable[[Node], Job]) -> Any:
        if self.trouble:
            raise RequestError(503, self.trouble)
        result: Future[Any] = Future()
        self.orders.put((make_job, result))
        try:
            return result.result(_TAKE_UP_S)
        except TimeoutError:
            if result.cancel():  # the loop never took it up
                raise RequestError(429, "the daemon is too busy, or Kafka is too slow") from None
            return result.result()

    def submit(self, batch: ProfileBatch) -> None:
        if len(batch):
            self._order(lambda node: node.link.submit(batch))

    def ingest(self, body: bytes, media_type: str) -> dict[str, Any]:
        messages, now_ms = split_messages(body, media_type), self.node.pipeline.clock.now_ms()
        batch, rejections = self._decoder.decode(messages, now_ms)
        self.submit(batch)
        self.node.pipeline.rejected(("HTTP", reason) for _, reason in rejections)
        rejected = [{"index": index, "error": reason} for index, reason in rejections]
        return {"accepted": len(batch), "rejected": rejected}

    def erase(self, user: str, suppress: bool | None = None) -> None:
        """With `suppress`, start or end a suppression instead."""
        value = None if suppress is None else msgspec.msgpack.encode({"suppress": suppress})
        now_ms = self.node.pipeline.clock.now_ms()
        batch, rejections = self._decoder.decode([value], now_ms, [user.encode()])
        if rejections:
            raise RequestError(422, rejections[0].reason)
        self.submit(batch)

    def resume_expiry(self) -> None:
        def resume(node: Node) -> Job:
            node.housekeeper.resume_expiry()
            yield

        self._order(resume)

    def status(self) -> Status:
        """The lag is asked of the brokers each time, so a backlog of 0 is never out of date."""
        status, probe = self.node.report
        status = msgspec.structs.replace(status)
        try:
            status.lag = self._prober.submit(probe).result(_PROBE_S) if status.kafka == "up" else []
        except (TimeoutError, CordstreamError, RuntimeError):
            status.kafka = "down"
            if status.role == "worker":
                status.ready, status.waiting_for = False, "Kafka"
        if self.trouble:
            status.ready, status.waiting_for = False, f"the disk: {self.trouble}"
        status.backlog += sum(records for *_, records in status.lag) + self.orders.qsize()
        status.backlog = max(status.backlog, int(not status.ready))
        status.state_bytes = sum(path.stat().st_size for path in self._folder.glob("state.db*"))
        status.disk_free_bytes = shutil.disk_usage(self._folder).free
        return status

    def metrics(self) -> bytes:
        return self._metrics.render(self.status())

    def count_http(self, lookups: list[int], seconds: float, codes: dict[str, int]) -> None:
        self._metrics.add_http(lookups, seconds, codes)

    def health(self) -> dict[str, Any]:
        return {"samples": list(self._samples), "rejects": list(self.node.pipeline.rejects)}

    def sample_until(self, stopped: Callable[[float], bool]) -> None:
        """Keep the last quarter of an hour, for the dashboard."""
        before, then = 0.0, time.monotonic()
        while not stopped(_SAMPLE_S):
            status, records, now = (
                self.status(),
                sum(self._metrics.totals().values()),
                time.monotonic(),
            )
            self._samples.append(
                {
                    "at_ms": self.node.pipeline.clock.now_ms(),
                    "records_per_second": round((records - before) / (now - then), 1),
                    "users": status.users,
                    "lag": sum(records for *_, records in status.lag),
                    "backlog": status.backlog,
                    "entries": status.summary.entries,
                    "radius": status.summary.radius,
                }
            )
            before, then = records, now
