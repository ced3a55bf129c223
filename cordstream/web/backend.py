"""What a handler can reach: the state for reading, and the daemon for everything else."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cordstream.commands.channel import Address, CommandClient
from cordstream.commands.definitions import Command, Query
from cordstream.config.sections import HttpSettings
from cordstream.schema.errors import RequestError
from cordstream.schema.units import Secret
from cordstream.store.reader import Reader
from cordstream.views.campaigns import Ranker
from cordstream.views.lookups import Found
from cordstream.wire.profiles import Decoders, ProfileDecoder

T = TypeVar("T")
_MOST_WRITES = 32
_MOST_VIEWS = 64


class Backend:
    def __init__(
        self,
        folder: Path,
        settings: HttpSettings,
        key: Secret | None,
        daemon: Address,
        report: Callable[[], Awaitable[None]],
    ) -> None:
        self.settings, self.key, self.report = settings, key, report
        self.state, self._slow_state = Reader(folder), Reader(folder)
        self.state.map_if_quiet()
        self._decoders, self.ranker = Decoders(), Ranker(self.state)
        self._daemon = CommandClient(folder, daemon)
        # Apart, so that probes are answered while writes wait, and lookups while a list is made.
        self._write_threads = ThreadPoolExecutor(_MOST_WRITES)
        self._query_threads, self._view_thread = ThreadPoolExecutor(4), ThreadPoolExecutor(1)
        self._writes = self._views = 0
        self.decoder.decode([], 0), self.find(["warm the kernels up"])

    @property
    def decoder(self) -> ProfileDecoder:
        return self._decoders.of(self.state.topics)

    def find(self, users: Sequence[str]) -> Found:
        return Found(self.state, users, self.key)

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

    async def send(self, command: Command) -> Any:
        """Have the daemon run a command. One that waits for its loop needs room in the queue."""
        if isinstance(command, Query):
            return await asyncio.wrap_future(self._query_threads.submit(self._daemon, command))
        if self._writes >= _MOST_WRITES:
            raise RequestError(429, "too many writes are waiting")
        self._writes += 1
        try:
            return await asyncio.wrap_future(self._write_threads.submit(self._daemon, command))
        finally:
            self._writes -= 1
