"""Sharing independent work among the cores. Kernels release the GIL, so threads will do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MOST_THREADS = 8  # beyond this they only queue for the GIL


def cores() -> int:
    """How many to use: `OMP_NUM_THREADS`, as for scikit-learn's own estimators, or else all."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(limit) if limit.isdigit() else min(os.cpu_count() or 1, _MOST_THREADS))


def shared_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], pays: bool = True
) -> Iterator[Result]:
    """`map` on threads, if it `pays`. Results come in order, and only a few are made ahead."""
    if not pays or (threads := cores()) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
