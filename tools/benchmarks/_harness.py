"""Timing side by side, and tables in Markdown."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def medians(*jobs: Callable[[], object], rounds: int = 5, warm_up: bool = True) -> list[float]:
    """Each job's median seconds. They take turns, so that a noisy moment hits them alike."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + warm_up):
        for job, taken in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[warm_up:]) for taken in seconds]


def rate(count: float, seconds: float) -> str:
    per_second = count / seconds
    return f"{per_second / 1e6:.2f} M/s" if per_second >= 1e6 else f"{per_second / 1e3:.1f} k/s"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
