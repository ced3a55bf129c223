"""Decoding the events that reach a node, and keeping account of those that do not count."""

import threading
from collections import Counter
from collections.abc import Sequence

from cordstream.compiled import Array
from cordstream.config import Config
from cordstream.node.monitor import Monitor
from cordstream.profiles.settings import EventSettings
from cordstream.records.topic_history import TopicHistory
from cordstream.schema.batch import Rejection
from cordstream.schema.events import Events
from cordstream.transports.files.articles import ArticleTable
from cordstream.wire.events import EventDecoder


def make_decoder(config: Config, topics: TopicHistory) -> EventDecoder:
    settings = (config.events or EventSettings()).following(topics.former_names)
    return EventDecoder(settings, topics.schema, topics.renamed, config.consent)


class EventInput:
    """Safe on any thread. It is good for one edition of the topics."""

    def __init__(self, config: Config, topics: TopicHistory, monitor: Monitor) -> None:
        self.topics, self._monitor, self._lock = topics, monitor, threading.Lock()
        self._decoder, path = make_decoder(config, topics), config.events and config.events.articles
        self._articles = ArticleTable(path) if path else None

    @property
    def unknown_labels(self) -> int:
        """It rises whenever a would-be topic that the schema lacks is first met."""
        return self._decoder.reader.topics.unknown_labels

    def decode(
        self, values: Sequence[bytes | None], sent: Array, keys: Sequence[bytes | None] = ()
    ) -> tuple[Events, list[Rejection]]:
        with self._lock:
            reader = self._decoder.reader
            if self._articles:
                reader.topics.articles = self._articles.current()
            decoded = self._decoder.decode(values, sent, self._monitor.clock.now_ms(), keys)
            self._monitor.skipped(reader.skipped, reader.unmatched)
            reader.skipped, reader.unmatched = Counter(), Counter()
        return decoded
