"""Ending transactions that a broker crash has left open for ever.

A restarting broker can record a transaction as ended before its partitions have leaders again,
and never write their markers. Readers of committed records then stop there for good. This does
what `kafka-transactions.sh find-hanging` and `abort` do, for one group's workers only.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from kafka import TopicPartition
from kafka.admin import AbortTransactionSpec

_OFFSETS_TOPIC = "__consumer_offsets"


def abort_hanging(client: Any, group: str, topics: Iterable[str]) -> int:
    """`client` is kafka-python's admin client. Returns how many partitions were freed."""
    described = client.describe_topics([*topics, _OFFSETS_TOPIC])
    counts = {topic["name"]: len(topic["partitions"]) for topic in described}
    if not (offset_partitions := counts.pop(_OFFSETS_TOPIC)):
        return 0  # no group has ever run
    partitions = [TopicPartition(name, p) for name, count in counts.items() for p in range(count)]
    partitions.append(TopicPartition(_OFFSETS_TOPIC, _java_hash(group) % offset_partitions))
    if not (suspects := _open_transactions(client, partitions)):
        return 0
    listed = [entry for entries in client.list_transactions().values() for entry in entries]
    names = [
        entry.transactional_id for entry in listed if entry.transactional_id.startswith(f"{group}-")
    ]
    ours = {known.producer_id: known for known in client.describe_transactions(names).values()}
    # Open both before and after its coordinator said that it does not have that partition.
    hanging = [
        spec
        for spec, _ in suspects & _open_transactions(client, partitions)
        if spec.producer_id in ours
        and spec.topic_partition not in ours[spec.producer_id].topic_partitions
    ]
    for spec in hanging:
        client.abort_transaction(spec)
    return len(hanging)


def _open_transactions(client: Any, partitions: list[Any]) -> set[tuple[Any, int]]:
    """What would abort each, and the offset at which it began."""
    return {
        (
            AbortTransactionSpec(at, p.producer_id, p.producer_epoch, max(p.coordinator_epoch, 0)),
            start,
        )
        for at, state in client.describe_producers(partitions).items()
        for p in state.active_producers
        if (start := p.current_transaction_start_offset) >= 0
    }


def _java_hash(name: str) -> int:
    """Which partition of the offsets topic a group has follows from this."""
    hashed = reduce(lambda total, letter: (31 * total + ord(letter)) % 2**32, name, 0)
    return min(hashed, 2**32 - hashed) % 2**31
