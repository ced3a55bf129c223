"""The interface over kafka-python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from operator import attrgetter
from threading import Thread
from typing import Any

import numpy as np
from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
)
from kafka.coordinator.assignors.range import RangePartitionAssignor

from cordstream.config.sections import KafkaSettings
from cordstream.transports.kafka.admin import client_options, translated
from cordstream.transports.kafka.interface import (
    REBALANCING,
    TIMEOUT_S,
    KafkaError,
    Offsets,
    Origin,
    Outgoing,
    Partition,
    Rebalance,
    Records,
    heartbeat_ms,
)

_TIMEOUT_MS = int(TIMEOUT_S * 1000)
_MOST_POLLED = 10_000  # more would take this client too long to send in one transaction


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where little more than seeking is allowed."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.assignments: list[Rebalance] = []

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self.assignments.append(REBALANCING)

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        for partition in assigned:
            self._client.seek(partition, 0)  # with no position at all, a poll would raise
            self._client.pause(partition)
        self.assignments.append(Rebalance([tuple(at) for at in assigned], settled=True))


class Consumer:
    def __init__(self, settings: KafkaSettings, member: str | None) -> None:
        self._settings, self._member = settings, member
        self._reading: list[Any] = []
        session_ms = int(settings.session_timeout * 1000)
        with translated(settings):
            options = client_options(
                settings,
                KafkaConsumer,
                group_id=member and settings.group,
                group_instance_id=member,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                allow_auto_create_topics=False,
                partition_assignment_strategy=[RangePartitionAssignor],
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=heartbeat_ms(session_ms),
                metadata_max_age_ms=_TIMEOUT_MS,
                fetch_max_wait_ms=100,
                metrics_enabled=False,
            )
            self._client = KafkaConsumer(**options)
        self._listener = _Listener(self._client)

    def join(self, topics: Sequence[str]) -> None:
        self._client.subscribe(topics, listener=self._listener)

    def take_rebalance(self) -> Rebalance | None:
        assignment = None
        while self._listener.assignments:
            assignment, self._reading = self._listener.assignments.pop(0), []
        return assignment

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, tuple[int, str]]:
        with translated(self._settings):
            found = {
                partition: self._client.committed(TopicPartition(*partition), True, 3 * _TIMEOUT_MS)
                for partition in partitions
            }
        return {at: (entry.offset, entry.metadata) for at, entry in found.items() if entry}

    def read_from(self, offsets: Offsets) -> None:
        self._reading = [TopicPartition(*partition) for partition in offsets]
        with translated(self._settings):
            if not self._member:
                self._client.assign(self._reading)
            elif not set(self._reading) <= self._client.assignment():
                raise KafkaError("the group rebalanced again")
            for partition in self._reading:
                self._client.seek(partition, offsets[partition])
            self._client.resume(*self._reading)

    def poll(self, most: int, timeout_s: float) -> dict[str, Records]:
        # A join that completes between two polls is thrown away, so wait for it inside one.
        joining = self._member and not self._client.assignment()
        with translated(self._settings):
            timeout_ms = 1000 * (max(timeout_s, 0.5) if joining else timeout_s)
            polled = self._client.poll(timeout_ms, min(most, _MOST_POLLED))
        topics: dict[str, list[Any]] = {}
        for partition, records in polled.items():
            topics.setdefault(partition.topic, []).extend(records)
        return {topic: _columns(records) for topic, records in topics.items()}

    def positions(self) -> dict[Partition, int]:
        with translated(self._settings):
            if not set(self._reading) <= self._client.assignment():
                raise KafkaError("the group is rebalancing")
            found = {tuple(at): self._client.position(at, _TIMEOUT_MS) for at in self._reading}
        if None in found.values():
            raise KafkaError("the consumer has lost its position")
        return found

    def group_token(self) -> object:
        return self._client.group_metadata()

    def close(self) -> None:
        with suppress(KafkaError), translated(self._settings):
            self._client.close(autocommit=False, timeout_ms=1000)


def _columns(records: list[Any]) -> Records:
    return Records(
        list(map(attrgetter("key"), records)),
        list(map(attrgetter("value"), records)),
        np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records)),
        lambda i: Origin(records[i].partition, records[i].offset, list(records[i].headers)),
    )


class Producer:
    def __init__(self, settings: KafkaSettings, member: str | None, most_bytes: int) -> None:
        self._settings, self._transactional = settings, member is not None
        self._futures: list[Any] = []
        with translated(settings):
            options = client_options(
                settings,
                KafkaProducer,
                transactional_id=member and f"{settings.group}-{member}",
                transaction_timeout_ms=_TIMEOUT_MS,
                compression_type=None if settings.compression == "none" else settings.compression,
                batch_size=most_bytes // 2,
                linger_ms=1000,  # `finish` sends at once
                max_request_size=most_bytes,
                max_block_ms=_TIMEOUT_MS,
                request_timeout_ms=_TIMEOUT_MS // 2,
                delivery_timeout_ms=_TIMEOUT_MS,
                retry_backoff_ms=10,
                allow_auto_create_topics=False,
                metrics_enabled=False,
            )
            self._client = KafkaProducer(**options)
        if self._transactional:
            self._bounded(self._client.init_transactions)

    def begin(self, offsets: Offsets, notes: Mapping[str, str], group_token: object) -> None:
        entries = {
            TopicPartition(*at): OffsetAndMetadata(n, notes[at[0]], -1) for at, n in offsets.items()
        }
        self._bounded(self._client.begin_transaction)
        if entries:
            self._bounded(lambda: self._client.send_offsets_to_transaction(entries, group_token))

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, partition, headers, timestamp = outgoing
        send = self._client.send
        with translated(self._settings):
            self._futures += [
                send(topic, value, key, headers, partition, timestamp)
                for key, value in zip(keys, values, strict=True)
            ]

    def send_one(self, topic: str, key: bytes, value: bytes | None) -> None:
        self.send(Outgoing(topic, [key], [value]))

    def finish(self) -> None:
        futures, self._futures = self._futures, []
        with translated(self._settings):
            self._client.flush(TIMEOUT_S)
            for future in futures:  # a flush returns normally after a failed delivery
                if not future.succeeded():
                    future.get(0)
        if self._transactional:
            self._bounded(self._client.commit_transaction)

    def _bounded(self, call: Callable[[], object]) -> None:
        """The transaction calls take no timeout, and wait for ever while brokers are away."""
        done: Future[object] = Future()

        def run() -> None:
            try:
                done.set_result(call())
            except BaseException as error:
                done.set_exception(error)

        Thread(target=run, daemon=True).start()
        with translated(self._settings):
            done.result(TIMEOUT_S)

    def close(self) -> None:
        with suppress(KafkaError), translated(self._settings):
            self._client.close(0)
