"""Time, behind an object so that simulations can bend it."""

import time


class Clock:
    def now_ms(self) -> int:
        return time.time_ns() // 10**6

    def steady(self) -> float:
        """Seconds that never jump."""
        return time.monotonic()
