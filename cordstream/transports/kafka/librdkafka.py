"""The interface over confluent-kafka."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any

import confluent_kafka as kafka
import numpy as np
from confluent_kafka import Message, TopicPartition

from cordstream.config.sections import KafkaSettings
from cordstream.schema.errors import InputError
from cordstream.transports.kafka import rights
from cordstream.transports.kafka.admin import security_protocol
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
from cordstream.transports.kafka.oauth import tokens_for
from cordstream.transports.kafka.options import passed_through

_TIMEOUT_MS = int(TIMEOUT_S * 1000)


def _options(settings: KafkaSettings, **others: Any) -> dict[str, Any]:
    """Underscores in `others` stand for librdkafka's dots."""
    options = {
        "bootstrap_servers": settings.bootstrap,
        "client_id": "cordstream",
        "logger": logging.getLogger("kafka"),
        "reconnect_backoff_max_ms": 1000,
        "socket_nagle_disable": True,
        "allow_auto_create_topics": False,
        "security_protocol": security_protocol(settings),
        "ssl_ca_location": settings.tls_ca,
        "ssl_certificate_location": settings.tls_certificate,
        "ssl_key_location": settings.tls_key,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_username": settings.sasl_username,
        "sasl_password": settings.sasl_password and settings.sasl_password.reveal(),
        **others,
    }
    if tokens := tokens_for(settings):
        del options["sasl_username"], options["sasl_password"]
    ours = {key.replace("_", "."): value for key, value in options.items() if value is not None}
    if tokens:
        ours["oauth_cb"] = lambda _: (tokens.token(), tokens.expires_at)
    return ours | passed_through("librdkafka", settings.librdkafka)


@contextmanager
def _translated(settings: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except (kafka.KafkaException, BufferError) as error:
        raise rights.refusal(settings, error) or KafkaError(
            f"Kafka at {settings.bootstrap}: {error}"
        ) from None


def _client(kind: Any, options: dict[str, Any]) -> Any:
    try:
        return kind(options)
    except kafka.KafkaException as error:
        raise InputError(f"kafka.librdkafka: {error.args[0].str()}") from None


class Consumer:
    def __init__(self, settings: KafkaSettings, member: str | None) -> None:
        self._settings = settings
        self._assignment: Rebalance | None = None
        self._positions: dict[Partition, int] = {}
        session_ms = int(settings.session_timeout * 1000)
        options = _options(
            settings,
            group_id=settings.group,  # required even where no group is joined
            group_instance_id=member,
            enable_auto_commit=False,
            auto_offset_reset="error",
            isolation_level="read_committed",
            partition_assignment_strategy="range",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=heartbeat_ms(session_ms),
            topic_metadata_refresh_interval_ms=_TIMEOUT_MS,
            fetch_wait_max_ms=100,
            fetch_queue_backoff_ms=5,  # the default stalls a fast reader for a second
            fetch_max_bytes=8 * 2**20,
            queued_min_messages=60_000,
            queued_max_messages_kbytes=16 * 1024,
        )
        self._client = _client(kafka.Consumer, options)

    def join(self, topics: Sequence[str]) -> None:
        def assigned(client: Any, partitions: list[Any]) -> None:
            client.assign([])
            self._assignment = Rebalance([(p.topic, p.partition) for p in partitions], True)

        def revoked(_client: Any, _partitions: list[Any]) -> None:
            self._assignment, self._positions = REBALANCING, {}

        self._client.subscribe(list(topics), assigned, revoked, revoked)

    def take_rebalance(self) -> Rebalance | None:
        assignment, self._assignment = self._assignment, None
        return assignment

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, tuple[int, str]]:
        with _translated(self._settings):
            found = self._client.committed([TopicPartition(*p) for p in partitions], 3 * TIMEOUT_S)
            for entry in found:
                if entry.error:
                    raise kafka.KafkaException(entry.error)
        return {
            (e.topic, e.partition): (e.offset, e.metadata or "") for e in found if e.offset >= 0
        }

    def read_from(self, offsets: Offsets) -> None:
        self._positions = dict(offsets)
        with _translated(self._settings):
            self._client.assign([TopicPartition(*at, offset) for at, offset in offsets.items()])

    def poll(self, most: int, timeout_s: float) -> dict[str, Records]:
        with _translated(self._settings):
            # `consume` would wait out its timeout for a full batch; wait for one record only.
            messages = self._client.consume(most, 0) or self._client.consume(1, timeout_s)
            if len(messages) == 1:
                messages += self._client.consume(most, 0)
            if error := next(filter(None, map(Message.error, messages)), None):
                raise kafka.KafkaException(error)
        names = list(map(Message.topic, messages))
        if len(topics := set(names)) == 1:
            return {str(names[0]): _columns(messages)}
        return {
            str(topic): _columns([m for m, n in zip(messages, names, strict=True) if n == topic])
            for topic in topics
        }

    def positions(self) -> dict[Partition, int]:
        with _translated(self._settings):
            for entry in self._client.position([TopicPartition(*at) for at in self._positions]):
                if entry.offset >= 0:  # else nothing has been read yet
                    self._positions[entry.topic, entry.partition] = entry.offset
        return dict(self._positions)

    def group_token(self) -> object:
        with _translated(self._settings):
            return self._client.consumer_group_metadata()

    def close(self) -> None:
        with suppress(kafka.KafkaException):
            self._client.close()


def _columns(messages: list[Any]) -> Records:
    def origin(i: int) -> Origin:
        return Origin(messages[i].partition(), messages[i].offset(), messages[i].headers() or [])

    timestamps = map(itemgetter(1), map(Message.timestamp, messages))
    return Records(
        list(map(Message.key, messages)),
        list(map(Message.value, messages)),
        np.fromiter(timestamps, np.int64, len(messages)),
        origin,
    )


class Producer:
    def __init__(self, settings: KafkaSettings, member: str | None, most_bytes: int) -> None:
        self._settings, self._transactional = settings, member is not None
        self._failures: deque[Any] = deque(maxlen=1)
        options = _options(
            settings,
            transactional_id=member and f"{settings.group}-{member}",
            transaction_timeout_ms=member and _TIMEOUT_MS,
            enable_idempotence=True,
            partitioner="murmur2_random",
            compression_type=settings.compression,
            linger_ms=5,  # `finish` sends at once
            batch_num_messages=2500,  # so that the broker works while the rest is produced
            message_max_bytes=most_bytes,
            batch_size=most_bytes * 9 // 10,
            message_timeout_ms=_TIMEOUT_MS,
            retry_backoff_ms=2,
            queue_buffering_max_messages=0,  # callers bound it: they finish each batch
        )
        if not self._transactional:  # a commit reports failures without a callback per record
            options["delivery.report.only.error"] = True
            options["on_delivery"] = lambda error, _message: self._failures.append(error)
        self._client = _client(kafka.Producer, options)
        if self._transactional:
            with _translated(settings):
                self._client.init_transactions(TIMEOUT_S)

    def begin(self, offsets: Offsets, notes: Mapping[str, str], group_token: object) -> None:
        entries = [TopicPartition(*at, offset, notes[at[0]]) for at, offset in offsets.items()]
        with _translated(self._settings):
            self._client.begin_transaction()
            if entries:
                self._client.send_offsets_to_transaction(entries, group_token, TIMEOUT_S)

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, partition, headers, timestamp = outgoing
        produce: Any = self._client.produce
        if headers or timestamp:
            produce = partial(produce, headers=headers, timestamp=timestamp or 0)
        with _translated(self._settings):
            where = repeat(-1 if partition is None else partition)
            deque(map(produce, repeat(topic), values, keys, where), maxlen=0)

    def send_one(self, topic: str, key: bytes, value: bytes | None) -> None:
        try:  # entering `_translated` would take longer than the sending
            self._client.produce(topic, value, key)
        except Exception:
            with _translated(self._settings):
                raise

    def finish(self) -> None:
        with _translated(self._settings):
            if self._transactional:
                self._client.commit_transaction(TIMEOUT_S)
            elif self._client.flush(TIMEOUT_S + 1):
                raise kafka.KafkaException("timed out")
            if self._failures:
                raise kafka.KafkaException(self._failures.pop())

    def close(self) -> None:
        with suppress(kafka.KafkaException):
            self._client.purge(blocking=False)
            self._client.poll(0)
        del self._client  # the callback makes a cycle, which would keep its threads alive
