"""Kafka behind one narrow interface, over kafka-python or librdkafka."""

from importlib import import_module
from importlib.util import find_spec

from cordstream.config.sections import KafkaSettings
from cordstream.schema.errors import InputError
from cordstream.transports.kafka.interface import Clients


def clients_for(settings: KafkaSettings) -> Clients:
    installed = find_spec("confluent_kafka") is not None
    if settings.client == "librdkafka" and not installed:
        raise InputError('kafka.client is "librdkafka", which needs cordstream\'s `fast` extra')
    module = "librdkafka" if installed and settings.client != "kafka-python" else "pure"
    clients: Clients = import_module(f"{__name__}.{module}").Clients(settings)
    return clients
