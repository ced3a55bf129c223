"""How many rows one step may take on, so that its Kafka transaction ends in time."""

from collections.abc import Iterator
from contextlib import contextmanager

from cordstream.clock import Clock

_LEAST_ROWS, _MOST_ROWS = 50, 30_000
_QUICK_S, _SLOW_S = 0.5, 2


class Pace:
    """A quota, or a slow link, could otherwise make the same large step time out for ever."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self.rows = clock, _MOST_ROWS

    @contextmanager
    def timing(self) -> Iterator[None]:
        """For each transaction, whether it succeeds or not."""
        began = self._clock.steady()
        try:
            yield
        finally:
            if (seconds := self._clock.steady() - began) > _SLOW_S:
                self.rows = max(int(self.rows * _QUICK_S / seconds), _LEAST_ROWS)
            elif seconds < _QUICK_S:
                self.rows = min(self.rows * 21 // 20, _MOST_ROWS)
