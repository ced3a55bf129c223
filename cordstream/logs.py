"""Structured logs on stderr: JSON lines, or text on a terminal."""

import logging
import sys
import time
from contextlib import suppress
from typing import Any

import structlog

from cordstream.config.sections import LogSettings

log: Any = structlog.get_logger()


class _Stderr:
    def info(self, line: str) -> None:
        with suppress(OSError):  # a log on a full disk must not stop the daemon
            sys.stderr.write(line + "\n")

    debug = warning = error = exception = info


def configure_logs(settings: LogSettings) -> None:
    text = settings.format == "text" or (settings.format == "auto" and sys.stderr.isatty())
    shared: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if text else "iso", utc=not text),
        structlog.processors.format_exc_info,  # never with local variables, which may be secret
    ]
    renderer: Any = structlog.processors.JSONRenderer()
    if text:
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        [*shared, renderer],
        structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda *_: _Stderr(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # The clients report each retry; what matters reaches us as an error. Their own debug logs
    # hold records and passwords, and stay off.
    logging.getLogger("kafka").setLevel("WARNING" if settings.level == "debug" else "CRITICAL")


class Throttled:
    """A warning that is logged a few times a minute at most, with a count of those held back."""

    def __init__(self, event: str, per_minute: int = 10) -> None:
        self._event, self._per_minute = event, per_minute
        self._minute_ends, self._left, self._held_back = 0.0, 0, 0

    def __call__(self, **fields: object) -> None:
        if time.monotonic() >= self._minute_ends:
            self._minute_ends, self._left = time.monotonic() + 60, self._per_minute
        if self._left:
            log.warning(
                self._event, **fields, **({"unlogged": self._held_back} if self._held_back else {})
            )
            self._left, self._held_back = self._left - 1, 0
        else:
            self._held_back += 1
