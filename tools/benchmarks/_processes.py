"""The memory and CPU of a process and its children."""

from contextlib import suppress
from pathlib import Path

import psutil


def family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def anonymous_bytes(pid: int) -> int:
    """Resident memory that no file backs (Linux)."""
    total = 0
    for process in family(pid):
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            total += 1024 * int(status.split("RssAnon:")[1].split()[0])
    return total


def cpu_seconds(pid: int) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family(pid))
