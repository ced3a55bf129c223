"""The mirror as a process: it keeps connecting to Kafka and to the store until it is stopped."""

import hashlib
import signal
import threading
from contextlib import closing

from msgspec.structs import replace

from cordstream.config import Config
from cordstream.logs import Throttled
from cordstream.mirror.following import Following
from cordstream.mirror.probes import Probes
from cordstream.mirror.store import Store, StoreError
from cordstream.schema.errors import InputError
from cordstream.transports.kafka.clients import KafkaClients
from cordstream.transports.kafka.interface import KafkaError
from cordstream.transports.kafka.names import TopicNames
from cordstream.transports.registry import Registry

_RETRY_S = 0.5


class Mirror:
    def __init__(self, config: Config, url: str) -> None:
        if config.kafka is None:
            raise InputError("`mirror` needs a [kafka] section in the config")
        self._settings, self._store = config.mirror, Store(url, config.mirror)
        target = hashlib.sha256(f"{self._store.name} {config.mirror.prefix}".encode()).hexdigest()
        group = config.mirror.group or f"{config.kafka.group}-mirror-{target[:8]}"
        self._clients = KafkaClients(replace(config.kafka, group=group))
        self._names, self._probes = TopicNames(config.kafka), Probes()
        self._registry = Registry(config.schema_registry) if config.schema_registry else None
        self._stopping, self._warn = threading.Event(), Throttled("retrying", per_minute=6)

    def run(self, listen: str | None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._stopping.set())
        self._probes.serve(listen or self._settings.listen)
        while not self._stopping.is_set():
            try:
                parts = self._clients, self._names, self._registry, self._store, self._probes
                with closing(Following(*parts, self._settings.prefix)) as following:
                    while not self._stopping.is_set():
                        self._step(following)
            except KafkaError as error:
                self._fail("kafka", error)

    def _step(self, following: Following) -> None:
        try:
            if not self._store.nodes:
                self._store.connect()
            following.step()
            self._probes.note(following.current)
        except StoreError as error:
            self._fail("store", error)

    def _fail(self, part: str, error: Exception) -> None:
        self._store.close()  # replies may be left unread
        self._warn(cause=str(error))
        self._probes.faults.labels(part).inc()
        self._probes.note(False)
        self._stopping.wait(_RETRY_S)
