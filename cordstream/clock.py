"""The time. The daemon takes it from an object, so that simulations can bend it."""

import time


def wall_ms() -> int:
    return time.time_ns() // 10**6


class Clock:
    def now_ms(self) -> int:
        return wall_ms()

    def steady(self) -> float:
        """Seconds that never jump."""
        return time.monotonic()
