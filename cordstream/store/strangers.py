"""Telling the writer which users are new, so that it reads no page for them.

At a publisher, most of the readers in a batch of clicks may be here for the first time.
"""

import numpy as np

from cordstream.compiled import Array
from cordstream.store.reader import Reader

_BITS = 2**27  # 16 MiB. Beside 10 million records, it knows 93% of strangers to be such
_MOST_USERS = 30_000_000  # beyond that, reading a shard takes too long for what it saves
_LEAST_ASKED = 2000  # smaller batches are of a stream that the writer keeps up with anyway


class Strangers:
    """A bit is set for each key that may be stored. It is good for one layout."""

    def __init__(self, store: Reader) -> None:
        self._store, self._bits = store, np.zeros(_BITS // 8, np.uint8)
        self._covered = np.zeros(store.addresses.shard_count, bool)

    def note(self, records: Array) -> None:
        """Call this for every record that is stored."""
        if self._covered.any():
            np.bitwise_or.at(self._bits, *_bits_of(records))

    def among(self, keys: Array, users: int) -> Array:
        """Which are surely not stored. Each large batch gets one more shard covered."""
        addresses = self._store.addresses
        covered = self._covered[shards := addresses.shards(addresses.of(keys))]
        if len(keys) >= _LEAST_ASKED and users <= _MOST_USERS and not covered.all():
            self._cover(int(shards[covered.argmin()]))
        places, masks = _bits_of(keys)
        return np.asarray(covered & (self._bits[places] & masks == 0))

    def _cover(self, shard: int) -> None:
        self._covered[shard] = True
        for identities in self._store.identities_in(shard):
            self.note(identities)


def _bits_of(records: Array) -> tuple[Array, Array]:
    """Addresses come from a key's high bits, and these from its low ones."""
    numbers = (records["key"] % np.uint64(_BITS)).astype(np.int64)
    return numbers >> 3, (1 << (numbers & 7)).astype(np.uint8)
