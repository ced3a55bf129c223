"""Click events from a Kafka topic."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk
from cordstream.profiles.events import EventReader, Events, pseudonymous
from cordstream.profiles.fields import Fields
from cordstream.profiles.pseudonyms import pseudonyms, with_pseudonyms
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.words import Names
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_AHEAD_MS, MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.wire import records


class EventDecoder:
    """Reads one event a message: JSON or msgpack, or a line under the presets for text.

    >>> schema = Schema.uniform(["news", "sports"], ["no", "yes"])
    >>> values = [b'{"user": "u1", "url": "/sports/1"}', b'{"url": "/news"}']
    >>> events, rejections = EventDecoder(EventSettings(), schema).decode(values, [5, 6], now_ms=9)
    >>> events.users.strings(), events.topics.tolist(), events.ts.tolist(), rejections
    (['u1'], [1], [5], [Rejection(place=1, reason='no user id')])
    """

    def __init__(
        self, settings: EventSettings, schema: Schema, renamed: Mapping[str, str] = {}
    ) -> None:
        _refuse_what_needs_a_file(settings)
        self._key = settings.key if pseudonymous(settings) else None
        self._reader = EventReader(settings, Fields.choose(settings))
        self._reader.use(schema, renamed)
        self._preset, names = settings.preset, self._reader.names
        self._objects = records.ObjectFields({name: name.split(".") for name in names})
        if self._preset in ("log", "snowplow"):
            known = [*(records.LOG_FIELDS if self._preset == "log" else records.SNOWPLOW_FIELDS)]
            for name in names:
                if (meant := Names(known).require(name, "events")) != name:
                    raise InputError(f"events: write {meant!r} for {name!r}")

    @property
    def skipped(self) -> Counter[str]:
        """Sound events that were no view of a topic, so far, under a few fixed reasons."""
        return self._reader.skipped

    @property
    def unknown_labels(self) -> int:
        """It rises whenever a would-be topic that the schema lacks is first met."""
        return self._reader.unknown_labels

    def decode(
        self,
        values: Sequence[bytes | None],
        sent: Sequence[int] | Array,
        now_ms: int,
        keys: Sequence[bytes | None] = (),
    ) -> tuple[Events, list[Rejection]]:
        """`sent` holds the records' timestamps. Places are indexes into `values`.

        Given the records' `keys`, a tombstone is an erasure of the user whom its key names.
        """
        sizes = np.array([len(value or b"") for value in values], np.int64)
        fitting = np.flatnonzero((sizes > 0) & (sizes <= MAX_MESSAGE_BYTES))
        chunk = self._split(
            [value for value in values if value and len(value) <= MAX_MESSAGE_BYTES]
        )
        chunk.places = fitting[chunk.places]
        chunk.rejections = [Rejection(int(fitting[at]), why) for at, why in chunk.rejections]
        unfit = np.delete(np.arange(len(values)), fitting).tolist()
        erased = {at: keys[at] for at in unfit if keys and values[at] is None and _is_id(keys[at])}
        reason = f"an event needs 1 to {MAX_MESSAGE_BYTES} bytes, and a tombstone a user id as key"
        chunk.rejections += [Rejection(at, reason) for at in unfit if at not in erased]

        stamps = np.array(sent, np.int64)
        stamps[(stamps < 0) | (stamps > now_ms + MAX_AHEAD_MS)] = now_ms
        events, rejections = self._reader.read(chunk, stamps[chunk.places], now_ms)
        if self._key:
            events = replace(events, users=pseudonyms(events.users, self._key))
        if erased:
            users, places = Texts.of(erased.values()), np.array([*erased])
            if self._key:
                users, rows = with_pseudonyms(users, places >= 0, self._key)
                places = places[rows]
            events = Events.concatenate([events, Events.erasures(users, stamps[places], places)])
            events = events[np.argsort(events.places, kind="stable")]
        return events, sorted(rejections)

    def _split(self, values: list[bytes]) -> Chunk:
        if self._preset not in ("log", "snowplow"):
            return self._objects.decode(values, msgpack=True)
        split = records.split_log if self._preset == "log" else records.split_snowplow
        return split([value.rstrip(b"\r\n") for value in values], self._reader.names)


def _is_id(key: bytes | None) -> bool:
    return bool(key and len(key) <= MAX_ID_BYTES and key.decode(errors="ignore").encode() == key)


def _refuse_what_needs_a_file(settings: EventSettings) -> None:
    if settings.quantiles is not None:
        raise InputError(
            "events.quantiles needs the whole audience at once, which a stream never gives; "
            "run `cordstream derive` on a sample and use the edges that it prints"
        )
    if keys := settings.visit_keys():
        raise InputError(
            f"events.{keys[0]} needs a whole file; remove it, or run "
            "`cordstream derive FILE | cordstream produce -`"
        )
    if pseudonymous(settings) and settings.key is None:
        raise InputError("pseudonyms need events.key, a random secret; `cordstream init` makes one")
