"""Runs that are too long for the test suite. Each starts its own broker."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.broker.broker import Broker

RELEASED = "da5322a"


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


def released_env(folder: Path) -> dict[str, str]:
    """Check the released commit out, and return the variables under which Python runs it."""
    (source := folder / "released").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASED, "cordstream"])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    return {"PYTHONPATH": str(source), "PYTHONSAFEPATH": "1"}
