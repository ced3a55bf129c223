"""Making connections with the client library that the config chooses."""

from importlib import import_module
from importlib.util import find_spec
from typing import cast

from cordstream.config.sections import KafkaSettings
from cordstream.schema.errors import InputError
from cordstream.transports.kafka.admin import Admin
from cordstream.transports.kafka.interface import MAX_RECORD_BYTES, Consumer, Producer


class KafkaClients:
    def __init__(self, settings: KafkaSettings) -> None:
        installed = find_spec("confluent_kafka") is not None
        if settings.client == "librdkafka" and not installed:
            raise InputError('kafka.client is "librdkafka", which needs cordstream\'s `fast` extra')
        name = "librdkafka" if installed and settings.client != "kafka-python" else "pure"
        self._settings, self._adapter = settings, import_module(f"{__package__}.{name}")

    def admin(self) -> Admin:
        return Admin(self._settings)

    def consumer(self, member: str | None = None) -> Consumer:
        return cast(Consumer, self._adapter.Consumer(self._settings, member))

    def producer(self, member: str | None = None, most_bytes: int = MAX_RECORD_BYTES) -> Producer:
        return cast(Producer, self._adapter.Producer(self._settings, member, most_bytes))
