"""Structured logs on stderr: JSON lines, or text on a terminal."""

import logging
import sys
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from cordstream.config.sections import LogSettings


class _Stderr:
    def info(self, line: str) -> None:
        with suppress(OSError):  # a log on a full disk must not stop the daemon
            sys.stderr.write(line + "\n")

    debug = warning = error = exception = info


class _Log:
    """structlog, which is slow to load, from the first time that something is logged."""

    settings = LogSettings()

    def __getattr__(self, level: str) -> Any:
        return getattr(self._logger, level)

    @cached_property
    def _logger(self) -> Any:
        import structlog

        wanted, terminal = self.settings.format, sys.stderr.isatty()
        text = wanted == "text" or (wanted == "auto" and terminal)
        plain = structlog.dev.plain_traceback
        steps: list[Any] = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if text else "iso", utc=not text),
            structlog.processors.format_exc_info,  # never with local variables, which may be secret
            structlog.dev.ConsoleRenderer(colors=terminal, exception_formatter=plain)
            if text
            else structlog.processors.JSONRenderer(),
        ]
        filtering = structlog.make_filtering_bound_logger(self.settings.level)
        return structlog.wrap_logger(_Stderr(), steps, filtering)


log = _Log()


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(record.getMessage(), exc_info=record.exc_info)


def configure_logs(settings: LogSettings) -> None:
    vars(log).clear()
    log.settings = settings
    logging.basicConfig(level=logging.WARNING, handlers=[_FromLibraries()], force=True)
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
