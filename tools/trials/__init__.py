"""Runs that are too long for the test suite. Each starts its own broker."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.broker.broker import Broker


@contextmanager
def workshop() -> Iterator[tuple[Path, Broker]]:
    """A scratch folder, and a broker in it."""
    with tempfile.TemporaryDirectory(prefix="cordstream-") as scratch:
        broker = Broker(Path(scratch))
        broker.start()
        try:
            yield Path(scratch), broker
        finally:
            broker.kill()
