"""Profile messages to batches and back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal

import msgpack
import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.consent import NO_SIGNAL, REFUSED
from cordstream.records.topic_history import TopicHistory
from cordstream.schema.batch import ALLOW, ERASE, PROFILE, REFUSE, SUPPRESS, ProfileBatch, Rejection
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.limits import MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.status import Skip
from cordstream.schema.texts import Texts
from cordstream.schema.topics import UNKNOWN, Schema
from cordstream.wire.envelopes import NEW_ROWS, opened
from cordstream.wire.keys import user_of
from cordstream.wire.parser import PARSED, Fault, make_vocabulary, parse
from cordstream.wire.surrogates import decode_json

Format = Literal["msgpack", "json"]
Decoded = tuple[ProfileBatch, list[Rejection]]

# No reason quotes a user id, since reasons are logged.
_REASONS = {
    Fault.TOO_LARGE: f"the message is over {MAX_MESSAGE_BYTES:,} bytes",
    Fault.MALFORMED: "the message is neither msgpack nor JSON, or is cut short",
    Fault.NOT_A_MAP: "the message must be a map with `user` and `levels`",
    Fault.NO_USER: "no user id: set `user`, or the record's key",
    Fault.BAD_USER: f"a user id must be text: valid Unicode, 1 to {MAX_ID_BYTES} bytes long",
    Fault.KEY_DIFFERS: "the record's key and `user` differ",
    Fault.NO_LEVELS: "`levels` is missing",
    Fault.BAD_LEVELS: "`levels` must be a map of topics, or a list",
    Fault.BAD_TS: "`ts` must be a number of milliseconds since 1970",
    Fault.TS_AHEAD: "`ts` is more than a day ahead; it must be in milliseconds",
    Fault.TS_IN_SECONDS: "`ts` seems to be in seconds; it must be in milliseconds",
    Fault.PLACEHOLDER: "the user id is a word for no id, such as `null`",
    Fault.BAD_SUPPRESS: "`suppress` must be true or false, and come without `levels`",
    Fault.BAD_SCALED_FROM: "`scaled_from` must be a number of views",
}
_SPELLINGS = {
    SUPPRESS: {"suppress": True},
    ALLOW: {"suppress": False},
    REFUSE: {"consent": False},
    ERASE: {"consent": False},  # outside Kafka, which has tombstones
}
_SUGGESTIONS = 20  # per batch: each compares a name with every topic


class ProfileDecoder:
    """Reads msgpack and JSON messages alike. A rejection's place is its message's index.

    >>> decoder = ProfileDecoder(Schema.uniform(["news", "sports"], ["no", "yes"]))
    >>> batch, rejected = decoder.decode([b'{"levels": {"sports": "yes"}}', b"{"], 0, [b"u1", b""])
    >>> batch.ids.strings(), batch.levels.tolist(), rejected[0].place
    (['u1'], [[0, 1]], 1)
    """

    def __init__(
        self,
        schema: Schema,
        former_names: Mapping[str, str | None] = {},
        needs_consent: bool = False,
    ) -> None:
        """A former name stands for a topic of the schema. If for None, its level is ignored."""
        self.schema, self.needs_consent = schema, needs_consent
        self.words = make_vocabulary(schema, former_names)

    def decode(
        self,
        values: Sequence[bytes | None],
        now_ms: int,
        keys: Sequence[bytes | None] | None = None,
        sent: Array | None = None,
        skipped: Counter[str] | None = None,
    ) -> Decoded:
        """`sent` are the Kafka records' timestamps, negative where there is none.

        `skipped` counts the profiles that lack consent. Each refusal is also a row, of an erasure.
        """
        sent = np.full(len(values), now_ms) if sent is None else np.where(sent < 0, now_ms, sent)
        keys = [b""] * len(values) if keys is None else keys
        texts, levels, parsed = self._parse(values, keys, sent, now_ms)
        reasons: dict[int, str] = {}
        if json := np.flatnonzero(parsed["fault"] == Fault.JSON).tolist():
            values = _transcode(values, json, reasons)
            texts, levels, parsed = self._parse(values, keys, sent, now_ms)
        if wrapped := np.flatnonzero(parsed["fault"] == Fault.WRAPPED_KEY).tolist():
            keys = _unwrap(keys, wrapped, reasons)
            texts, levels, parsed = self._parse(values, keys, sent, now_ms, plain_keys=True)
        ids = Texts(texts.data, parsed["id_start"].copy(), parsed["id_size"].copy())
        kinds, scaled_from = (
            parsed["kind"].astype(np.uint8),
            parsed["scaled_from"].astype(np.uint16),
        )
        batch = ProfileBatch(ids, levels, parsed["ts"].copy(), kinds, scaled_from)
        faulty = np.flatnonzero(parsed["fault"]).tolist()
        rejections = [
            Rejection(i, reasons.get(i) or self._reason(texts, i, parsed[i], count < _SUGGESTIONS))
            for count, i in enumerate(faulty)
        ]
        sound = parsed["fault"] == 0
        ignored = sound & (kinds == PROFILE) & (parsed["signal"] == NO_SIGNAL) & self.needs_consent
        if skipped is not None:
            skipped[Skip.REFUSED] += int(np.count_nonzero(sound & (parsed["signal"] == REFUSED)))
            skipped[Skip.NO_CONSENT] += int(np.count_nonzero(ignored))
        return batch if (kept := sound & ~ignored).all() else batch[kept], rejections

    def decode_json_lines(self, lines: Sequence[bytes], now_ms: int) -> Decoded:
        return self.decode([b" " + line for line in lines], now_ms)  # the space rules out msgpack

    def _parse(
        self,
        values: Sequence[Any],
        keys: Sequence[Any],
        sent: Array,
        now_ms: int,
        plain_keys: bool = False,
    ) -> tuple[Texts, Array, Array]:
        texts = Texts.of(chain(values, keys))
        levels = np.zeros((len(values), len(self.schema)), np.uint8)
        parsed = np.zeros(len(values), PARSED)
        parse(
            self.words,
            texts.data,
            texts.starts,
            texts.sizes,
            sent,
            now_ms,
            levels,
            parsed,
            plain_keys,
        )
        return texts, levels, parsed

    def _reason(self, texts: Texts, index: int, found: Any, suggests: bool) -> str:
        fault = Fault(found["fault"])
        if fault in _REASONS:
            return _REASONS[fault]
        unpacker = msgpack.Unpacker(
            unicode_errors="replace", strict_map_key=False, max_buffer_size=MAX_MESSAGE_BYTES
        )
        unpacker.feed(texts.data[found["at"] : texts.starts[index] + texts.sizes[index]])
        if fault == Fault.WRONG_LENGTH:
            count = unpacker.read_array_header()
            return f"`levels` lists {count} levels for {len(self.schema)} topics"
        try:
            value = unpacker.unpack()
            shown = shorten(value)
        except ValueError, TypeError, RecursionError, OverflowError:
            value, shown = None, "(unreadable)"
        if fault == Fault.UNKNOWN_TOPIC:
            hint = suggest(value, self.schema.names) if suggests and isinstance(value, str) else ""
            return f"unknown topic {shown}{hint}"
        topic = self.schema.topics[found["topic"]]
        scale = shorten(list(topic.levels), 120)
        return f"unknown level {shown} for topic {topic.name!r}; its levels are {scale}"


class Decoders:
    """The decoder for senders who get an answer, made again only when the topics change."""

    def __init__(self, needs_consent: bool = False) -> None:
        self._needs_consent = needs_consent
        self._last: tuple[TopicHistory, ProfileDecoder] | None = None

    def of(self, topics: TopicHistory) -> ProfileDecoder:
        last = self._last
        if last is None or last[0] is not topics:
            self._last = last = (
                topics,
                ProfileDecoder(topics.schema, topics.renamed, self._needs_consent),
            )
        return last[1]


class _JsonMessage(msgspec.Struct, gc=False):
    """The fields that `parse` reads. The others are skipped, whatever they hold."""

    user: Any = None
    levels: Any = msgspec.UNSET
    ts: Any = None
    suppress: Any = None
    scaled_from: Any = None
    consent: Any = None
    gpc: Any = None


def _unwrap(
    keys: Sequence[bytes | None], wrapped: list[int], reasons: dict[int, str]
) -> list[bytes | None]:
    """A key that is no id does no harm to a message that names its user itself."""
    plain = list(keys)
    for i in wrapped:
        try:
            plain[i] = user_of(keys[i] or b"")
        except InputError as error:
            plain[i], reasons[i] = None, str(error)
    return plain


def _transcode(
    values: Sequence[bytes | None], json: list[int], reasons: dict[int, str]
) -> list[bytes | None]:
    packed: list[Any] = list(values)
    decoder = msgspec.json.Decoder(_JsonMessage | list[msgspec.Raw] | str | float | bool | None)
    for i in json:
        try:
            message = decode_json(decoder, text := packed[i].removeprefix(b"\xef\xbb\xbf"))
            if type(message) is _JsonMessage and message.levels is msgspec.UNSET:
                inner = opened(text, (*NEW_ROWS, "u"))
                message = decode_json(decoder, inner[0]) if len(inner) == 1 else message
            packed[i] = msgspec.msgpack.encode(message if type(message) is _JsonMessage else None)
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
            packed[i], reasons[i] = b"", f"not valid JSON: {error}"
    return packed


def encode_profiles(
    schema: Schema, batch: ProfileBatch, format: Format, consented: bool = False
) -> list[bytes]:
    """One message a row, with any topic at its lowest level left out.

    If `consented`, the profiles say so, for a daemon that requires it.
    """
    users: list[dict[str, Any]] = [{} for _ in range(len(batch))]
    rows, topics = np.nonzero(batch.levels)
    scales = [{**dict(enumerate(topic.levels)), UNKNOWN: None} for topic in schema.topics]
    names, ranks = schema.names, batch.levels[rows, topics].tolist()
    for row, topic, rank in zip(rows.tolist(), topics.tolist(), ranks, strict=True):
        users[row][names[topic]] = scales[topic][rank]
    encode = msgspec.json.Encoder().encode if format == "json" else msgpack.Packer().pack
    columns = batch.ids.strings(), users, batch.ts.tolist(), batch.kinds.tolist()
    messages = [
        {"user": user, "levels": levels, "ts": ts}
        if kind == PROFILE
        else {"user": user, **_SPELLINGS[kind], "ts": ts}
        for user, levels, ts, kind in zip(*columns, strict=True)
    ]
    for row in np.flatnonzero(batch.kinds == PROFILE).tolist() if consented else ():
        messages[row]["consent"] = True
    for row in np.flatnonzero(batch.scaled_from).tolist():
        messages[row]["scaled_from"] = int(batch.scaled_from[row])
    return list(map(encode, messages))
