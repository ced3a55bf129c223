"""Handing granian's requests to the application in batches.

granian wakes the event loop and starts a task for each request, and one lookup costs almost as much
as a batch of them. granian has no public hook below that, so this replaces its adapter class, and
its version is pinned. The application works without this, at a fraction of the rate.
"""

import asyncio
import time
from collections import deque
from typing import Any

from granian.rsgi import impl

from cordstream.web.app import App, Arrival
from cordstream.web.page import PageApp


class _BatchingAdapter(impl.AsyncIORSGIApp):
    def __init__(self, app: App | PageApp, loop: asyncio.AbstractEventLoop, *others: Any) -> None:
        super().__init__(app, loop, *others)  # type: ignore[no-untyped-call]
        self._app, self._events = app, loop
        self._arrivals: deque[Arrival] = deque()
        self._since: float | None = None

    def on_request(self, proto: Any, scope: Any) -> None:
        """Runs on granian's own thread."""
        self._arrivals.append((proto, scope))
        if self._since is None:
            self._since = time.perf_counter()
            self._events.call_soon_threadsafe(self._drain)

    def _drain(self) -> None:
        since, self._since = self._since or time.perf_counter(), None
        arrivals = [self._arrivals.popleft() for _ in range(len(self._arrivals))]
        for arrival in self._app.answer_together(arrivals, since):
            super().on_request(*arrival)


def install_batching() -> None:
    impl.AsyncIORSGIApp = _BatchingAdapter  # type: ignore[misc]
