"""Sending profiles to the input topic, and decoded events to their homes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, Self

import msgpack
import msgspec
import numpy as np

from cordstream.clock import wall_ms
from cordstream.config import Config
from cordstream.config.sections import KafkaSettings
from cordstream.records.keys import SECRET_BYTES
from cordstream.records.tails import addressed
from cordstream.records.users import Layout
from cordstream.schema.batch import ERASE, ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.schema.events import Events
from cordstream.schema.topics import Schema
from cordstream.store.addresses import groups
from cordstream.transports.kafka.clients import KafkaClients
from cordstream.transports.kafka.interface import Outgoing
from cordstream.transports.kafka.names import TopicNames
from cordstream.transports.kafka.topics import ensure_input, ensure_topics
from cordstream.wire.batches import encode_events
from cordstream.wire.checker import ProfileChecker
from cordstream.wire.keys import key_of
from cordstream.wire.profiles import encode_profiles

_SEND_EVERY = 10_000
_FLUSH_EVERY = 50_000  # which bounds the memory of what is not yet safe


def profile_messages(
    settings: KafkaSettings, schema: Schema, batch: ProfileBatch, consented: bool = False
) -> Outgoing:
    """Keyed by user, so that each goes to its home."""
    values: list[bytes | None] = list(
        encode_profiles(schema, batch, settings.plain_format, consented)
    )
    keys = batch.ids.tolist()
    for row in (batch.kinds == ERASE).nonzero()[0].tolist():
        keys[row], values[row] = key_of(keys[row]), None
    return Outgoing(settings.profiles, keys, values)


def event_messages(
    names: TopicNames, homes: int, schema: Schema, events: Events, most_bytes: int
) -> Iterator[Outgoing]:
    layout = Layout(schema=schema, secret=bytes(SECRET_BYTES), homes=homes)  # homes need no secret
    which = layout.home(addressed(layout, events.users)[0])
    order = np.argsort(which, kind="stable")
    for home, start, end in groups(which[order].astype(np.int64)):
        values = list(encode_events(events[order[start:end]], schema, most_bytes))
        yield Outgoing(names.homes, [None] * len(values), values, home)


def produce_events(settings: KafkaSettings, schema: Schema, batches: Iterable[Events]) -> None:
    """Each batch is safe in Kafka before the next is taken."""
    clients, names = KafkaClients(settings), TopicNames(settings)
    with closing(clients.admin()) as admin:
        topic = admin.describe(names.homes)
        topic = topic or ensure_topics(admin, names, settings.partitions)[names.homes]
    with closing(clients.producer(most_bytes=topic.most_bytes)) as producer:
        for events in batches:
            for outgoing in event_messages(
                names, topic.partitions, schema, events, topic.most_bytes
            ):
                producer.send(outgoing)
            producer.finish()


class ProfileProducer:
    """Checks profiles against the schema, and sends them keyed and in batches.

    A profile is safe in Kafka once `flush` returns, or the `with` block ends.
    """

    def __init__(self, config: Config, schema: Schema | None = None) -> None:
        if config.kafka is None or not (schema or config.schema):
            raise InputError("sending profiles needs a config with [kafka] and [schema]")
        self._settings, self._pack = config.kafka, msgpack.Packer().pack
        self._schema = schema or config.schema.build()  # type: ignore[union-attr]
        self._names, self._check = self._schema.names, ProfileChecker(self._schema).check
        self._topic, self._in_json = config.kafka.profiles, config.kafka.plain_format == "json"
        clients = KafkaClients(config.kafka)
        with closing(clients.admin()) as admin:
            topic = ensure_input(admin, config.kafka.profiles, config.kafka.partitions)
        self._producer = clients.producer(most_bytes=topic.most_bytes)
        self.sent = self._unsent = 0
        self._consented = config.consent.required  # a file's profiles are then checked as read

    def send(
        self,
        user: str,
        levels: Mapping[str, Any] | Sequence[Any],
        ts: int | None = None,
        *,
        consent: bool | str | None = None,
        gpc: bool | None = None,
    ) -> None:
        """Raises `ValueError` at once for a profile that the daemon would reject."""
        names, now_ms = self._names, wall_ms()
        if isinstance(levels, (list, tuple)) and len(levels) == len(names):
            # Names are safe if the daemon's order differs. `strict` would slow the call down.
            levels = dict(zip(names, levels))  # noqa: B905
        message: dict[str, Any] = {
            "user": user,
            "levels": levels,
            "ts": now_ms if ts is None else ts,
        }
        if consent is not None or gpc is not None:
            message |= {"consent": consent, "gpc": gpc}
        self._send_one(user, message, now_ms)

    def erase(self, user: str) -> None:
        self._send_one(user, None, wall_ms())

    def suppress(self, user: str, suppress: bool = True) -> None:
        now_ms = wall_ms()
        self._send_one(user, {"user": user, "suppress": suppress, "ts": now_ms}, now_ms)

    def _send_one(self, user: str, message: dict[str, Any] | None, now_ms: int) -> None:
        key, value = user.encode(), self._pack(message) if message else None
        self._check(value, key, now_ms)
        if message and self._in_json:
            value = msgspec.json.encode(message)
        self._producer.send_one(self._topic, key if message else key_of(key), value)
        self._count(1)

    def send_batch(self, batch: ProfileBatch) -> None:
        for start in range(0, len(batch), _SEND_EVERY):
            part = batch[start : start + _SEND_EVERY]
            self._producer.send(
                profile_messages(self._settings, self._schema, part, self._consented)
            )
            self._count(len(part))

    def _count(self, messages: int) -> None:
        self.sent, self._unsent = self.sent + messages, self._unsent + messages
        if self._unsent >= _FLUSH_EVERY:
            self.flush()

    def flush(self) -> None:
        self._producer.finish()
        self._unsent = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.flush()
        finally:
            self._producer.close()
