"""Dead letters: each unreadable record as it came, with its origin and reason in headers."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from cordstream.clock import wall_ms
from cordstream.config import Config
from cordstream.profiles.settings import EventSettings
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.transports.kafka.interface import Clients, Outgoing, Records
from cordstream.transports.kafka.names import TopicNames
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
    names: TopicNames, topic: str, records: Records, place: int, reason: str
) -> Outgoing:
    """An oversized key or value is cut to just over its limit, so it stays unreadable."""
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
        [value and value[: MAX_MESSAGE_BYTES + 1]],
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
        with closing(clients.consumer()) as consumer:
            consumer.read_from({at: min(start, end)})
            while consumer.positions()[at] < end:
                if records := consumer.poll(1000, 1).get(names.dead_letters):
                    yield from (letter for letter in _letters(records) if letter.number < end)
                else:
                    admin.latest([at])  # raises if the brokers have gone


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

    Each keeps its timestamp, so it cannot replace a newer profile or undo an erasure.
    """
    if config.schema is None or config.kafka is None:
        raise InputError("replaying needs a config with [kafka] and [schema]")
    schema, now_ms, sent, left = config.schema.build(), wall_ms(), 0, 0
    profiles, events = ProfileDecoder(schema), None
    if config.kafka.events:
        from cordstream.wire.events import EventDecoder

        events = EventDecoder(config.events or EventSettings(), schema)
    with closing(clients.producer()) as producer:
        for letter in letters:
            if events and letter.topic == config.kafka.events:
                rejections = events.decode([letter.value], [letter.timestamp], now_ms)[1]
            else:
                stamps = np.array([letter.timestamp])
                rejections = profiles.decode([letter.value], now_ms, [letter.key], stamps)[1]
            left, sent = left + bool(rejections), sent + (not rejections)
            if not rejections:
                producer.send(
                    Outgoing(letter.topic, [letter.key], [letter.value], timestamp=letter.timestamp)
                )
                if sent % 1000 == 0:
                    producer.finish()
        producer.finish()
    return sent, left
