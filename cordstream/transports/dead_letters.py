"""Dead letters: each unreadable record as it came, with its origin and reason in headers."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec
import numpy as np

from cordstream.clock import wall_ms
from cordstream.config import Config
from cordstream.config.sections import KafkaSettings, SchemaSettings
from cordstream.profiles.settings import EventSettings
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.transports.kafka.interface import Clients, Origin, Outgoing, Records
from cordstream.transports.kafka.names import TopicNames
from cordstream.transports.kafka.reading import read_to_end
from cordstream.transports.producer import profile_messages
from cordstream.transports.registry import Registry
from cordstream.wire.batches import LogBatch, RawEvents
from cordstream.wire.outcomes import decode_outcomes
from cordstream.wire.profiles import ProfileDecoder


class DeadLetter(NamedTuple):
    number: int  # its offset in the dead-letter topic
    topic: str
    partition: int
    offset: int
    timestamp: int
    reason: str
    key: bytes | None
    value: bytes | None


def dead_letter(
    names: TopicNames, topic: str, records: Records, place: int, reason: str, most_bytes: int
) -> Outgoing:
    """An oversized key or value is cut to just over its limit, so it stays unreadable.

    A value is also cut to what the topic has room for.
    """
    origin, key, value = records.origin(place), records.keys[place], records.values[place]
    facts = {
        "topic": topic,
        "partition": origin.partition,
        "offset": origin.offset,
        "timestamp": records.timestamps[place],
        "reason": reason,
    }
    return Outgoing(
        names.dead_letters,
        [(key or b"")[: MAX_ID_BYTES + 1]],
        [value and value[: min(MAX_MESSAGE_BYTES + 1, most_bytes * 3 // 4)]],
        headers=[(name, str(fact).encode()) for name, fact in facts.items()],
        partition=0,
    )


def read_dead_letters(clients: Clients, names: TopicNames, start: int = 0) -> Iterator[DeadLetter]:
    """Those that are there now, oldest first."""
    at = (names.dead_letters, 0)
    with closing(clients.admin()) as admin:
        if admin.describe(names.dead_letters) is None:
            return
        start, end = max(start, admin.earliest([at])[at]), admin.latest([at])[at]
        for records in filter(None, read_to_end(clients, admin, {at: start})):
            yield from (letter for letter in _letters(records) if letter.number < end)


def _letters(records: Records) -> Iterator[DeadLetter]:
    for i, (key, value) in enumerate(zip(records.keys, records.values, strict=True)):
        origin = records.origin(i)
        facts = {name: fact.decode() for name, fact in origin.headers}
        partition, offset, sent = (
            int(facts[name]) for name in ("partition", "offset", "timestamp")
        )
        topic, reason = facts["topic"], facts["reason"]
        yield DeadLetter(origin.offset, topic, partition, offset, sent, reason, key or None, value)


def replay_dead_letters(
    clients: Clients, config: Config, letters: Iterable[DeadLetter]
) -> tuple[int, int]:
    """Send back those that now read. Returns how many did, and how many did not.

    None is dated later than it was first sent, so it cannot replace a newer profile or undo an
    erasure. That time goes inside the message, since a broker may overwrite a record's own.
    """
    if config.schema is None or config.kafka is None:
        raise InputError("replaying needs a config with [kafka] and [schema]")
    replayer, sent, left = _Replayer(config, config.kafka, config.schema), 0, 0
    with closing(clients.producer()) as producer:
        for letter in letters:
            if (outgoing := replayer.message(letter)) is None:
                left += 1
                continue
            producer.send(outgoing)
            if (sent := sent + 1) % 1000 == 0:
                producer.finish()
        producer.finish()
    return sent, left


class _Replayer:
    def __init__(self, config: Config, kafka: KafkaSettings, topics: SchemaSettings) -> None:
        self._kafka, self._schema, self._now_ms = kafka, topics.build(), wall_ms()
        renamed = {
            old: new for new, old in topics.renames().items() if old not in self._schema.names
        }
        self._profiles, self._events = (
            ProfileDecoder(self._schema, renamed, config.consent.required),
            None,
        )
        self._registry = config.schema_registry and Registry(config.schema_registry)
        if kafka.events:
            from cordstream.wire.events import EventDecoder

            self._events = EventDecoder(config.events or EventSettings(), self._schema)

    def message(self, letter: DeadLetter) -> Outgoing | None:
        keys, values, sent = [letter.key], [letter.value], np.array([letter.timestamp])
        if self._registry:
            records = Records(keys, values, sent, lambda _: Origin(-1, -1, []))
            (keys, values, *_), _ = self._registry.opened(
                records, letter.topic == self._kafka.profiles
            )
        if letter.topic == self._kafka.outcomes:
            unreadable = decode_outcomes(values, (), None)[1]
            return None if unreadable else Outgoing(letter.topic, [None], values)
        if self._events and letter.topic == self._kafka.events:
            if self._events.decode(values, sent, self._now_ms, keys)[1]:
                return None
            raw = msgspec.msgpack.encode(RawEvents(values, [letter.timestamp], keys))
            batch = msgspec.msgpack.encode(LogBatch("clicks", records=raw))
            return Outgoing(TopicNames(self._kafka).homes, [None], [batch], partition=0)
        profiles, rejections = self._profiles.decode(values, self._now_ms, keys, sent)
        if letter.timestamp > 0:
            np.minimum(profiles.ts, letter.timestamp, out=profiles.ts)
        return (
            None
            if rejections
            else profile_messages(self._kafka, self._schema, profiles, self._profiles.needs_consent)
        )
