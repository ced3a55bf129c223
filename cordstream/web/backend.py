"""What a handler can reach: the state for reading, and the daemon for everything else."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cordstream.config.sections import HttpSettings
from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BODY_BYTES
from cordstream.store.reader import Reader
from cordstream.views.lookups import Found
from cordstream.web.calls import Caller
from cordstream.wire.profiles import ProfileDecoder

T = TypeVar("T")
_MOST_ORDERS, _MOST_ORDER_BYTES = 32, 2 * MAX_BODY_BYTES
_MOST_VIEWS = 64


class Backend:
    def __init__(
        self, folder: Path, settings: HttpSettings, report: Callable[[], Awaitable[None]]
    ) -> None:
        self.settings, self.report = settings, report
        self.state, self._slow_state = Reader(folder), Reader(folder)
        self.state.map_if_quiet()
        self.decoder = ProfileDecoder(self.state.schema)
        self._call = Caller(folder)
        # Apart, so that probes are answered while writes wait, and lookups while a list is made.
        self._order_threads = ThreadPoolExecutor(_MOST_ORDERS)
        self._question_threads, self._view_thread = ThreadPoolExecutor(4), ThreadPoolExecutor(1)
        self._orders = self._order_bytes = self._views = 0
        Found(self.state, ["warm the kernels up"])

    async def view(self, describe: Callable[..., T], *arguments: object) -> T:
        """Run a slow read off the event loop."""
        if self._views >= _MOST_VIEWS:
            raise RequestError(429, "too many slow reads are waiting")
        self._views += 1
        try:
            call = partial(describe, self._slow_state, *arguments)
            return await asyncio.wrap_future(self._view_thread.submit(call))
        finally:
            self._views -= 1

    async def ask(self, question: str, **arguments: object) -> Any:
        return await asyncio.wrap_future(
            self._question_threads.submit(self._call, question, **arguments)
        )

    @contextmanager
    def room(self, size: int = 0) -> Iterator[None]:
        """A place in the bounded queue of work for the daemon, taken before a body is read."""
        if self._orders >= _MOST_ORDERS or self._order_bytes + size > _MOST_ORDER_BYTES:
            raise RequestError(429, "too many writes are waiting")
        self._orders, self._order_bytes = self._orders + 1, self._order_bytes + size
        try:
            yield
        finally:
            self._orders, self._order_bytes = self._orders - 1, self._order_bytes - size

    async def send(self, action: str, /, **arguments: object) -> Any:
        """Call inside `room`."""
        return await asyncio.wrap_future(
            self._order_threads.submit(self._call, action, **arguments)
        )

    async def order(self, action: str, /, **arguments: object) -> Any:
        with self.room():
            return await self.send(action, **arguments)
