"""What other threads may know of a node. It outlives a node that is reopened after a disk fault."""

import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cordstream.clock import Clock
from cordstream.logs import Throttled
from cordstream.metrics import Metrics
from cordstream.schema.status import Lag, Reject, Status

_KEPT_REJECTS = 20


class Report(NamedTuple):
    """A node as of the end of one step. It never changes; the next step makes a new one."""

    status: Status
    lag: Callable[[], Lag]  # asks the brokers how far they are ahead of that step
    disk_fault: str | None = None  # while there is one, the node is closed


class Monitor:
    def __init__(self, clock: Clock, metrics: Metrics) -> None:
        self.clock, self.metrics = clock, metrics
        self.report, self.reported_at = Report(Status(), list), clock.steady()
        self.rejects: tuple[Reject, ...] = ()
        self._lock, self._warn = threading.Lock(), Throttled("message rejected")

    def publish(self, report: Report) -> None:
        self.report, self.reported_at = report, self.clock.steady()

    def rejected(self, reasons: Iterable[tuple[str, str]]) -> None:
        """Note where each unreadable message was, and why. Any thread may call this."""
        now_ms = self.clock.now_ms()
        rejects = [Reject(now_ms, where, reason) for where, reason in reasons]
        with self._lock:
            for reject in rejects:
                self._warn(where=reject.where, reason=reject.reason)
            self.rejects = (*self.rejects, *rejects)[-_KEPT_REJECTS:]
        self.metrics.records.labels("rejected").inc(len(rejects))
