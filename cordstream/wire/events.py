"""Click events from a Kafka topic, or from HTTP."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import length_hint
from typing import Any

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.columns import Chunk
from cordstream.profiles.events import EventReader
from cordstream.profiles.fields import Fields
from cordstream.profiles.pseudonyms import pseudonymised, pseudonymous, with_pseudonyms
from cordstream.profiles.settings import ConsentSettings, EventSettings
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.events import Act, Events
from cordstream.schema.limits import MAX_AHEAD_MS, MAX_BATCH_BYTES, MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.wire import log_lines
from cordstream.wire.envelopes import is_packed
from cordstream.wire.keys import user_of
from cordstream.wire.objects import ObjectFields

Split = Callable[[Any], Chunk]


class EventDecoder:
    """Each message is an event or a batch, in JSON or msgpack; or a line, under some presets.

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
        consent = consent or ConsentSettings()
        fields = Fields.choose(settings, categories=consent.categories)
        self.reader = EventReader(settings, consent, fields)
        self.reader.topics.use(schema, renamed)
        self._objects = ObjectFields(self.reader.names, fields.structured)
        self._split_lines = _line_format(settings, fields)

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
        stamps = np.array(sent, np.int64)
        stamps[(stamps < 0) | (stamps > now_ms + MAX_AHEAD_MS)] = now_ms
        sizes = np.fromiter(map(length_hint, values), np.int64, len(values))  # 0 for None
        fits = (sizes > 0) & (sizes <= MAX_MESSAGE_BYTES)
        for at in np.flatnonzero(~fits & (sizes > 0) & (sizes <= MAX_BATCH_BYTES)).tolist():
            fits[at] = b'"batch"' in (values[at] or b"")
        parts, rejections = [], []
        for split, places in self._by_format(values, np.flatnonzero(fits)):
            chosen = values if len(places) == len(values) else [values[at] for at in places]
            chunk = split(chosen).at(places)
            events, rejected = self.reader.read(chunk, stamps[chunk.places], now_ms)
            parts.append(pseudonymised(events, self._key) if self._key else events)
            rejections += rejected
        if not fits.all():
            erasures, rejected = self._erasures(values, keys, np.flatnonzero(~fits), stamps)
            parts, rejections = [*parts, erasures], rejections + rejected
        first_of_each = {rejection.place: rejection for rejection in reversed(rejections)}
        return Events.interleave(parts), sorted(first_of_each.values())

    def _by_format(self, values: Sequence[Any], places: Array) -> Iterator[tuple[Split, Array]]:
        """The presets for text take objects too, since the same events are found in both forms."""
        if self._split_lines:
            firsts = [values[at].lstrip(b" ")[:1] for at in places.tolist()]
            lines = np.array([first != b"{" and not is_packed(first) for first in firsts], bool)
            if lines.any():
                yield self._split_lines, places[lines]
            places = places[~lines]
        yield self._objects.decode, places

    def _erasures(
        self, values: Sequence[Any], keys: Sequence[bytes | None], places: Array, stamps: Array
    ) -> tuple[Events, list[Rejection]]:
        """Of the records with no value of a fitting size, the tombstones."""
        erased, rejections = {}, []
        for at in places.tolist():
            try:
                erased[at] = _erased_user(keys[at] if keys and values[at] is None else None)
            except InputError as error:
                rejections.append(Rejection(at, str(error)))
        users, places = Texts.of(erased.values()), np.array([*erased], np.int64)
        if self._key:
            users, rows = with_pseudonyms(users, places >= 0, self._key)
            places = places[rows]
        return Events.acts(Act.ERASE, users, stamps[places], places), rejections


def _erased_user(key: bytes | None) -> bytes:
    user = user_of(key or b"")
    if not user or len(user) > MAX_ID_BYTES or user.decode(errors="ignore").encode() != user:
        raise InputError(
            f"an event needs 1 to {MAX_MESSAGE_BYTES} bytes, and a tombstone a user id as key"
        )
    return user


def _line_format(settings: EventSettings, fields: Fields) -> Split | None:
    names = fields.names()
    split: Split
    if settings.preset == "snowplow":
        known, split = [*log_lines.SNOWPLOW_FIELDS], partial(log_lines.split_snowplow, names=names)
    elif settings.preset == "log" and settings.log_fields:
        known = log_lines.w3c_fields(settings.log_fields) or settings.log_fields.split()
        split = partial(log_lines.split_w3c, fields=known, names=names)
    elif settings.preset == "log":
        known, split = [*log_lines.LOG_FIELDS], partial(log_lines.split_log, names=names)
    else:
        return None
    # Only objects can have other fields, so a name that is nearly one of these is a slip.
    spelled = {name for some in fields.spellings.values() for name in some}
    for name in {*fields.names("user"), *fields.names("url")} - spelled - {*known}:
        if hint := suggest(name, known, cutoff=0.8):
            raise InputError(f"events: no field {shorten(name)}{hint}")
    return lambda lines: split([line.rstrip(b"\r\n").lstrip(b" ") for line in lines])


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
