"""Click events from a Kafka topic, or from HTTP."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk
from cordstream.profiles.events import EventReader, pseudonymous
from cordstream.profiles.fields import Fields
from cordstream.profiles.pseudonyms import pseudonymised, with_pseudonyms
from cordstream.profiles.settings import ConsentSettings, EventSettings
from cordstream.profiles.words import Names
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.events import Act, Events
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
        self,
        settings: EventSettings,
        schema: Schema,
        renamed: Mapping[str, str] = {},
        consent: ConsentSettings | None = None,
    ) -> None:
        _refuse_what_needs_a_file(settings)
        self._key = settings.key if pseudonymous(settings) else None
        self.reader = EventReader(settings, consent or ConsentSettings(), Fields.choose(settings))
        self.reader.topics.use(schema, renamed)
        self._preset, names = settings.preset, self.reader.names
        paths = {name: name.split(".") for name in names}
        self._objects = records.ObjectFields(paths, self.reader.fields.structured)
        if self.reads_lines:
            known = [*(records.LOG_FIELDS if self._preset == "log" else records.SNOWPLOW_FIELDS)]
            for name in names:
                if (meant := Names(known).require(name, "events")) != name:
                    raise InputError(f"events: write {meant!r} for {name!r}")

    @property
    def skipped(self) -> Counter[str]:
        """Sound events that were no view of a topic, so far, under a few fixed reasons."""
        return self.reader.skipped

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
        events, rejections = self.reader.read(chunk, stamps[chunk.places], now_ms)
        if self._key:
            events = pseudonymised(events, self._key)
        if erased:
            users, places = Texts.of(erased.values()), np.array([*erased])
            if self._key:
                users, rows = with_pseudonyms(users, places >= 0, self._key)
                places = places[rows]
            erasures = Events.acts(Act.ERASE, users, stamps[places], places)
            events = Events.interleave([events, erasures])
        return events, sorted(rejections)

    @property
    def reads_lines(self) -> bool:
        return self._preset in ("log", "snowplow")

    def _split(self, values: list[bytes]) -> Chunk:
        if not self.reads_lines:
            return self._objects.decode(values, msgpack=True)
        split = records.split_log if self._preset == "log" else records.split_snowplow
        return split([value.rstrip(b"\r\n").lstrip(b" ") for value in values], self.reader.names)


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
