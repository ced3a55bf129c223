"""Sending profiles to the input topic."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Self

import msgpack
import msgspec

from cordstream.clock import wall_ms
from cordstream.config import Config
from cordstream.config.sections import KafkaSettings
from cordstream.schema.batch import ERASE, ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema
from cordstream.transports.kafka.clients import KafkaClients
from cordstream.transports.kafka.interface import Outgoing
from cordstream.transports.kafka.topics import ensure_input
from cordstream.wire.profiles import ProfileDecoder, encode_profiles

_SEND_EVERY = 10_000


def profile_messages(settings: KafkaSettings, schema: Schema, batch: ProfileBatch) -> Outgoing:
    """Keyed by user, so that each goes to its home."""
    values: list[bytes | None] = list(encode_profiles(schema, batch, settings.format))
    for row in (batch.kinds == ERASE).nonzero()[0].tolist():
        values[row] = None
    return Outgoing(settings.profiles, batch.ids.tolist(), values)


class ProfileProducer:
    """Checks profiles against the schema, and sends them keyed and in batches.

    A profile is safe in Kafka once `flush` returns, or the `with` block ends.
    """

    def __init__(self, config: Config, schema: Schema | None = None) -> None:
        if config.kafka is None or not (schema or config.schema):
            raise InputError("sending profiles needs a config with [kafka] and [schema]")
        self._settings, self._pack = config.kafka, msgpack.Packer().pack
        self._decoder = ProfileDecoder(schema or config.schema.build())  # type: ignore[union-attr]
        clients = KafkaClients(config.kafka)
        with closing(clients.admin()) as admin:
            topic = ensure_input(admin, config.kafka.profiles, config.kafka.partitions)
        self._producer = clients.producer(most_bytes=topic.most_bytes)
        self.sent = self._unsent = 0

    def send(
        self, user: str, levels: Mapping[str, Any] | Sequence[Any], ts: int | None = None
    ) -> None:
        """Raises `ValueError` at once for a profile that the daemon would reject."""
        names = self._decoder.schema.names
        if isinstance(levels, list | tuple) and len(levels) == len(names):
            levels = dict(zip(names, levels, strict=True))  # safe if the daemon's order differs
        self._send_one(
            user, {"user": user, "levels": levels, "ts": wall_ms() if ts is None else ts}
        )

    def erase(self, user: str) -> None:
        self._send_one(user, None)

    def suppress(self, user: str, suppress: bool = True) -> None:
        self._send_one(user, {"user": user, "suppress": suppress, "ts": wall_ms()})

    def _send_one(self, user: str, message: dict[str, Any] | None) -> None:
        key, value = user.encode(), self._pack(message) if message else None
        self._decoder.check(value, key, wall_ms())
        if message and self._settings.format == "json":
            value = msgspec.json.encode(message)
        self._send(Outgoing(self._settings.profiles, [key], [value]))

    def send_batch(self, batch: ProfileBatch) -> None:
        for start in range(0, len(batch), _SEND_EVERY):
            part = batch[start : start + _SEND_EVERY]
            self._send(profile_messages(self._settings, self._decoder.schema, part))

    def _send(self, outgoing: Outgoing) -> None:
        self._producer.send(outgoing)
        self.sent, self._unsent = self.sent + len(outgoing.keys), self._unsent + len(outgoing.keys)
        if self._unsent >= _SEND_EVERY:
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
