"""Reading request bodies, so that slow or stalled clients cannot hold up the others."""

import asyncio
from typing import Any

from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BODY_BYTES

_BUDGET_BYTES = 2 * MAX_BODY_BYTES
_SILENCE_S, _WHOLE_BODY_S = 10, 120


class BodyBudget:
    """The memory that all of one process's bodies share. A body takes only what has arrived."""

    def __init__(self) -> None:
        self._held: dict[object, int] = {}  # by request
        self._total = 0

    async def read(self, request: object, protocol: Any, most: int) -> bytes:
        """The bytes count against the budget until `release`."""
        loop, chunks = asyncio.get_running_loop(), []
        ends_at = loop.time() + _WHOLE_BODY_S
        try:
            async with asyncio.timeout(_SILENCE_S) as deadline:
                async for chunk in protocol.reader():
                    self._take(request, len(chunk), most)
                    chunks.append(chunk)
                    deadline.reschedule(min(loop.time() + _SILENCE_S, ends_at))
        except TimeoutError:
            raise RequestError(
                408, f"a body may take {_WHOLE_BODY_S} s to arrive, and pause for {_SILENCE_S} s"
            ) from None
        return b"".join(chunks)

    def release(self, request: object) -> None:
        self._total -= self._held.pop(request, 0)

    def _take(self, request: object, size: int, most: int) -> None:
        held = self._held.get(request, 0) + size
        if held > most:
            raise RequestError(413, f"the body may be up to {most:,} bytes")
        if self._total + size > _BUDGET_BYTES:
            raise RequestError(429, "too many large bodies are being received")
        self._held[request], self._total = held, self._total + size
