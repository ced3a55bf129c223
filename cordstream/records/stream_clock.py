"""The stream's clock, by which interests fade.

It is the time of one of the newest views, but not the very newest, so one wrong timestamp moves
nothing. It stands still while no events come, and never runs ahead of the real clock.
"""

import numpy as np

from cordstream.compiled import Array

Newest = list[tuple[int, int]]
"""The newest views, newest first: each one's time, and a few bits of its reader's key."""

_LEAST_VIEWS, _MOST_VIEWS = 3, 100
_READERS_PER_VIEW = 100


def newest_of(ts: Array, keys: Array, now_ms: int) -> Newest:
    few = 4 * _MOST_VIEWS  # some may be rows of one event
    rows = np.argpartition(ts, -few)[-few:] if len(ts) > few else np.arange(len(ts))
    tags = (keys[rows] >> np.uint64(52)).tolist()
    return merged([], list(zip(np.minimum(ts[rows], now_ms).tolist(), tags, strict=True)))


def merged(one: Newest, other: Newest) -> Newest:
    return sorted({*one, *other}, reverse=True)[:_MOST_VIEWS]


def stream_time(newest: Newest, readers: int, now_ms: int) -> int:
    """The larger the audience, the more views must vouch for a time."""
    needed = min(max(readers // _READERS_PER_VIEW, _LEAST_VIEWS), _MOST_VIEWS)
    return (
        min(newest[min(needed, len(newest)) - 1][0], now_ms) if len(newest) >= _LEAST_VIEWS else 0
    )
