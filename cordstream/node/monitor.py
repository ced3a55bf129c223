"""What other threads may know of a node. It outlives a node that is reopened after a disk fault."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from cordstream.clock import Clock
from cordstream.logs import Throttled
from cordstream.metrics import Metrics
from cordstream.records.topic_history import TopicHistory
from cordstream.schema.limits import MAX_NAME_CHARS
from cordstream.schema.status import Lag, Reject, Skip, Status, Unmatched

_KEPT_REJECTS = 20
_SHOWN_PAGES, _MOST_PAGES = 10, 2000


class Report(NamedTuple):
    """A node as of the end of one step. It never changes; the next step makes a new one."""

    status: Status
    lag: Callable[[], Lag]  # asks the brokers how far they are ahead of that step
    topics: TopicHistory | None = None  # None until the state is open
    campaigns: frozenset[str] = frozenset()
    disk_fault: str | None = None  # while there is one, the node is closed


class Monitor:
    def __init__(self, clock: Clock, metrics: Metrics) -> None:
        self.clock, self.metrics = clock, metrics
        self.report, self._alive_at = Report(Status(), list), clock.steady()
        self._changes: Callable[[], int] = int
        self._seen_changes = 0
        self._skips, self._unmatched = Counter[str](), Counter[str]()
        self.rejects: tuple[Reject, ...] = ()
        self._lock, self._warn = threading.Lock(), Throttled("message rejected")

    def watch(self, changes: Callable[[], int]) -> None:
        """A step may be long, as when it rewrites the state. It is alive while `changes` rises."""
        self._changes = changes

    def silent_s(self) -> float:
        """For how long the loop has shown no sign of life."""
        with suppress(sqlite3.ProgrammingError):  # the node is closed
            if (changes := self._changes()) != self._seen_changes:
                self._seen_changes, self._alive_at = changes, self.clock.steady()
        return self.clock.steady() - self._alive_at

    def publish(self, report: Report) -> None:
        self.report, self._alive_at = report, self.clock.steady()

    def skipped(self, reasons: Mapping[str, int], unmatched: Mapping[str, int] = {}) -> None:
        """Note sound input that was not counted, and the pages that had no topic."""
        for reason, count in reasons.items():
            self.metrics.skipped.labels(Skip(reason).name.lower()).inc(count)
            self.metrics.records.labels("refused" if reason == Skip.REFUSED else "skipped").inc(
                count
            )
        with self._lock:
            self._skips.update({Skip(reason).value: n for reason, n in reasons.items() if n})
            if len(self._unmatched) > _MOST_PAGES:  # halving lets new pages overtake old ones
                kept = self._unmatched.most_common(_MOST_PAGES // 4)
                self._unmatched = Counter({page: -(-count // 2) for page, count in kept})
            for page, count in unmatched.items():
                self._unmatched[page[:MAX_NAME_CHARS]] += count

    def skips(self) -> tuple[dict[str, int], list[Unmatched]]:
        with self._lock:
            commonest = self._unmatched.most_common(_SHOWN_PAGES)
            return dict(self._skips.most_common()), [Unmatched(*pair) for pair in commonest]

    def rejected(self, reasons: Iterable[tuple[str, str]]) -> None:
        """Note where each unreadable message was, and why. Any thread may call this."""
        now_ms = self.clock.now_ms()
        with self._lock:
            kept = {reject.reason: reject for reject in self.rejects}
            for where, reason in (rejected := list(reasons)):
                self._warn(where=where, reason=reason)
                earlier = kept.pop(reason).count if reason in kept else 0
                kept[reason] = Reject(now_ms, where, reason, earlier + 1)
            self.rejects = (*kept.values(),)[-_KEPT_REJECTS:]
        self.metrics.records.labels("rejected").inc(len(rejected))
