"""Reading what some partitions of one topic hold now."""

import time
from collections.abc import Iterator
from contextlib import closing

from cordstream.transports.kafka.interface import (
    TIMEOUT_S,
    Admin,
    Clients,
    KafkaError,
    Offsets,
    Records,
)

_AT_ONCE = 5000


def read_to_end(
    clients: Clients, admin: Admin, starts: Offsets, wait_s: float = 0.1
) -> Iterator[Records | None]:
    """It waits for open transactions to end, and gives None for each poll that finds nothing.

    The last chunk may go past where the partitions ended when it began.
    """
    ends, positions = admin.latest(starts, stable=False), dict(starts)
    if all(positions[at] >= end for at, end in ends.items()):
        return
    with closing(clients.consumer()) as consumer:
        consumer.read_from(starts)
        moved_at = time.monotonic()
        while any(positions[at] < end for at, end in ends.items()):
            yield next(iter(consumer.poll(_AT_ONCE, wait_s).values()), None)
            if (now := consumer.positions()) != positions:
                positions, moved_at = now, time.monotonic()
            elif time.monotonic() > moved_at + 3 * TIMEOUT_S:
                raise KafkaError(f"could not read {min(starts)[0]} to its end")
