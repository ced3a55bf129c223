"""Where a user lives: an address of their home, then their key.

A *shard* is a range of addresses that is journalled and folded as one. A page holds the users
from its own address up to the next page's, and never crosses a shard.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from cordstream.compiled import Array
from cordstream.records.users import Layout

_KEY_BITS = 52
_SHARDS = 64  # in all, or four to a home if that is more


class Addresses:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._bits = max(2, (_SHARDS // layout.homes).bit_length() - 1)
        self._shift = _KEY_BITS - self._bits
        self.end = layout.homes << _KEY_BITS
        self.shard_count = layout.homes << self._bits

    def of(self, records: Array) -> Array:
        keys = (records["key"] >> np.uint64(64 - _KEY_BITS)).view(np.int64)
        return np.asarray(self._layout.home(records).astype(np.int64) << _KEY_BITS | keys)

    def shard(self, address: int) -> int:
        return address >> self._shift

    def shards(self, addresses: Array) -> Array:
        return np.asarray(addresses >> self._shift).astype(np.int16)

    def start(self, shard: int) -> int:
        return shard << self._shift

    def home(self, shard: int) -> int:
        return shard >> self._bits

    def span_of(self, home: int) -> tuple[int, int]:
        return home << _KEY_BITS, home + 1 << _KEY_BITS

    def shards_of(self, homes: Iterable[int]) -> list[int]:
        each = 1 << self._bits
        return [home * each + part for home in sorted(homes) for part in range(each)]


def groups(labels: Array) -> Iterator[tuple[int, int, int]]:
    """Each run of equal labels: the label, where it starts and where it ends."""
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    ends = [*starts[1:].tolist(), len(labels)]
    return zip(labels[starts].tolist(), starts.tolist(), ends, strict=False)
