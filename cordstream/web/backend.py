"""What a handler can reach: the state for reading, and the daemon for everything else."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from cordstream.commands.channel import CommandClient
from cordstream.commands.definitions import Command, Query
from cordstream.schema.errors import RequestError
from cordstream.store.reader import Reader
from cordstream.views.campaigns import Ranker
from cordstream.views.lookups import Found
from cordstream.web.launch import Launch
from cordstream.web.presenting import Presenter
from cordstream.web.requests import View
from cordstream.wire.profiles import Decoders, ProfileDecoder

_MOST_WRITES = 32
_MOST_VIEWS = 64


class Backend:
    def __init__(self, launch: Launch, report: Callable[[], Awaitable[None]]) -> None:
        self._launch, self.key, self.report = launch, launch.pseudonym_key, report
        self.state, self._slow_state = Reader(launch.folder), Reader(launch.folder)
        self._presenter = Presenter(self.state, launch.http, launch.iab_topics)
        self.state.map_if_quiet()
        self._decoders, self.ranker = Decoders(), Ranker(self.state)
        self._daemon = CommandClient(self.state.folder, launch.daemon)
        # Apart, so that probes are answered while writes wait, and lookups while a list is made.
        self._write_threads = ThreadPoolExecutor(_MOST_WRITES)
        self._query_threads, self._view_thread = ThreadPoolExecutor(4), ThreadPoolExecutor(1)
        self._writes = self._views = 0
        self.decoder.decode([], 0), self.find(["warm the kernels up"])

    @property
    def decoder(self) -> ProfileDecoder:
        return self._decoders.of(self.state.topics)

    @property
    def presenter(self) -> Presenter:
        if self._presenter.revision != self.state.serving.revision:
            self._presenter = Presenter(self.state, self._launch.http, self._launch.iab_topics)
        return self._presenter

    def find(self, users: Sequence[str]) -> Found:
        return Found(self.state, users, self.key)

    def present_many(self, state: Reader, users: Sequence[str], view: View) -> list[Any]:
        """On whichever thread owns that reader."""
        if (found := Found(state, users, self.key)).elsewhere.any():
            raise found.refusal()
        if view == View():
            return found.memberships
        present = Presenter(state, self._launch.http, self._launch.iab_topics).present
        pairs = zip(found.memberships, found.records, strict=True)
        return [membership and present(membership, record, view) for membership, record in pairs]

    async def view[T](self, describe: Callable[..., T], *arguments: object) -> T:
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
