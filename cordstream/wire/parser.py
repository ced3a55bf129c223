"""The one place that knows what a valid profile message is: a msgpack parser that fills arrays.

It never reads past a message's end, recurses, or trusts a length that a header claims.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.profiles.consent import GIVEN, NO_SIGNAL, REFUSED, text_signal
from cordstream.profiles.placeholders import is_placeholder
from cordstream.schema.batch import ALLOW, ERASE, PROFILE, REFUSE, SUPPRESS
from cordstream.schema.limits import MAX_AHEAD_MS, MAX_ID_BYTES, MAX_MESSAGE_BYTES, MAX_SCALED_FROM
from cordstream.schema.texts import Texts, is_utf8, same_bytes
from cordstream.schema.topics import UNKNOWN, Schema


class Fault(IntEnum):
    NONE = 0
    JSON = 1  # not a fault yet: the caller transcodes and tries again
    TOO_LARGE = 2
    MALFORMED = 3
    NOT_A_MAP = 4
    NO_USER = 5
    BAD_USER = 6
    KEY_DIFFERS = 7
    NO_LEVELS = 8
    BAD_LEVELS = 9
    WRONG_LENGTH = 10
    UNKNOWN_TOPIC = 11
    UNKNOWN_LEVEL = 12
    BAD_TS = 13
    TS_AHEAD = 14
    BAD_SUPPRESS = 15
    BAD_SCALED_FROM = 16
    TS_IN_SECONDS = 17
    PLACEHOLDER = 18
    WRAPPED_KEY = 19  # not a fault yet: the caller unwraps the key and tries again


# What the parser found in one message. `at` is where the faulty value starts.
PARSED = np.dtype(
    [
        (name, np.int64)
        for name in (
            "id_start",
            "id_size",
            "ts",
            "kind",
            "scaled_from",
            "signal",
            "fault",
            "at",
            "topic",
        )
    ]
)
_FIELDS = ("user", "levels", "ts", "suppress", "scaled_from", "consent", "gpc")
_USER, _LEVELS, _TS, _SUPPRESS, _SCALED_FROM, _CONSENT, _GPC = range(7)
_BROKEN, _NIL, _BOOL, _NUMBER, _TEXT, _LIST, _MAP, _OTHER = range(8)
_REMOVED = -2
_SECONDS_FROM, _SECONDS_TO = 10**9, 10**10  # as seconds from 2001, as milliseconds early in 1970


class Vocabulary(NamedTuple):
    """Words are the fields of a message, then the topics, their former names, and their levels."""

    data: Array
    starts: Array
    sizes: Array
    slots: Array  # an open-addressed table of the topics' words, -1 where empty
    topics: Array  # [word]: the topic that a name stands for, or _REMOVED
    offsets: Array  # [topic + 1]: the word of each topic's lowest level
    numbers: Array  # [word]: what number means this level


def make_vocabulary(schema: Schema, former_names: Mapping[str, str | None]) -> Vocabulary:
    names = [*_FIELDS, *schema.names, *former_names]
    places = {name: t for t, name in enumerate(schema.names)}
    topics = [-1] * len(_FIELDS) + [*places.values()]
    topics += [places[now] if now else _REMOVED for now in former_names.values()]
    numbers = [np.nan] * len(names)
    offsets = len(names) + np.cumsum([0, *schema.sizes])
    for topic in schema.topics:
        for rank, level in enumerate(topic.levels):
            names.append(level if isinstance(level, str) else "")
            numbers.append(rank if isinstance(level, str) else level)
    words = Texts.of(names)
    slots = np.full(4 << (len(schema) + len(former_names)).bit_length(), -1)
    for word in range(len(_FIELDS), offsets[0]):
        slot = _hash(words.data, words.starts[word], words.sizes[word]) % len(slots)
        while slots[slot] >= 0:
            slot = (slot + 1) % len(slots)
        slots[slot] = word
    return Vocabulary(
        words.data, words.starts, words.sizes, slots, np.array(topics), offsets, np.array(numbers)
    )


@inline
def _hash(data: Array, start: int, size: int) -> int:
    hashed = 0
    for at in range(np.uint64(start), np.uint64(start + size)):
        hashed = (hashed * 33 + int(data[at])) & 0xFFFFFFFF
    return hashed


@inline
def _is_word(words: Vocabulary, word: int, data: Array, start: int, size: int) -> bool:
    return words.sizes[word] == size > 0 and same_bytes(
        data, start, words.data, words.starts[word], size
    )


@subroutine
def _wide_header(data: Array, at: int, end: int) -> tuple[int, int, float, int]:
    """`_header` for the types from 0xC0 to 0xDF, whose length or value follows the first byte."""
    tag = int(data[at])
    if tag <= 0xC3:
        return (_NIL, _BROKEN, _BOOL, _BOOL)[tag - 0xC0], 0, float(tag & 1), at + 1
    if 0xD4 <= tag <= 0xD8:
        return _OTHER, 1 + (1 << (tag - 0xD4)), 0.0, at + 1
    width = (1, 2, 4, 1, 2, 4, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4)[
        tag - 0xC4
    ]
    after, bits = at + 1 + width, np.uint64(0)
    if after > end:
        return _BROKEN, 0, 0.0, end
    for i in range(at + 1, after):
        bits = bits << np.uint64(8) | np.uint64(data[i])
    if tag <= 0xC9:  # bytes, or an extension with its type byte
        return _OTHER, int(np.int64(bits)) + (tag >= 0xC7), 0.0, after
    if tag == 0xCA:
        return _NUMBER, 0, float(np.uint32(bits).view(np.float32)), after
    if tag == 0xCB:
        return _NUMBER, 0, float(np.uint64(bits).view(np.float64)), after
    if tag <= 0xCF:
        return _NUMBER, 0, float(bits), after
    if tag <= 0xD3:
        return _NUMBER, 0, float(np.int64(bits) << (64 - 8 * width) >> (64 - 8 * width)), after
    return _TEXT if tag <= 0xDB else _LIST if tag <= 0xDD else _MAP, int(np.int64(bits)), 0.0, after


@inline
def _header(data: Array, at: int, end: int) -> tuple[int, int, float, int]:
    """A value's type, its length, its number, and where its content starts."""
    if at >= end:
        return _BROKEN, 0, 0.0, end
    tag = np.int64(data[np.uint64(at)])
    if tag < 0x80 or tag >= 0xE0:
        return _NUMBER, 0, float(np.int8(tag)), at + 1
    found: Any
    if tag < 0xA0:
        found = _MAP if tag < 0x90 else _LIST, tag & 15, 0.0, at + 1
    elif tag < 0xC0:
        found = _TEXT, tag & 31, 0.0, at + 1
    else:
        found = _wide_header(data, at, end)
    return found if found[3] + found[1] <= end else (_BROKEN, 0, 0.0, end)


@subroutine
def _skip(data: Array, at: int, end: int) -> int:
    """Where the value at `at` ends, or -1 if it is broken."""
    pending = 1
    while pending:
        kind, size, _, at = _header(data, at, end)
        if kind == _BROKEN:
            return -1
        pending += (size if kind == _LIST else 2 * size if kind == _MAP else 0) - 1
        at += size if kind in (_TEXT, _OTHER) else 0
    return at


@inline
def _rank(words: Vocabulary, topic: int, data: Array, at: int, end: int) -> tuple[int, int]:
    """A level's rank, or -1; and where it ends."""
    kind, size, number, at = _header(data, at, end)
    first, count = words.offsets[topic], words.offsets[topic + 1] - words.offsets[topic]
    if kind == _NIL:
        return UNKNOWN, at
    if kind == _NUMBER and 0 <= number < count and words.numbers[first + int(number)] == number:
        return int(number), at
    for rank in range(count):
        if kind == _NUMBER and words.numbers[first + rank] == number:
            return rank, at
        if kind == _TEXT and _is_word(words, first + rank, data, at, size):
            return rank, at + size
    return -1, at


@inline
def _topic(words: Vocabulary, data: Array, start: int, size: int) -> int:
    slot = _hash(data, start, size) & (len(words.slots) - 1)
    while words.slots[slot] >= 0 and not _is_word(words, words.slots[slot], data, start, size):
        slot = (slot + 1) & (len(words.slots) - 1)
    return int(words.topics[words.slots[slot]]) if words.slots[slot] >= 0 else -1


@inline
def _levels(words: Vocabulary, data: Array, at: int, end: int, ranks: Array, found: Any) -> int:
    """Fill `ranks`, and return where the levels end; or note a fault and return -1."""
    found["at"], found["fault"] = at, Fault.BAD_LEVELS.value
    shape, count, _, at = _header(data, at, end)
    if shape == _LIST and count != len(ranks):
        found["fault"] = Fault.WRONG_LENGTH.value
        return -1
    if shape not in (_LIST, _MAP):
        return -1
    for topic in range(len(ranks) if shape == _MAP else 0):
        ranks[topic] = 0
    for item in range(count):
        topic = item
        if shape == _MAP:
            kind, size, _, start = _header(data, at, end)
            topic = _topic(words, data, start, size) if kind == _TEXT else -1
            if topic == _REMOVED and _skip(data, start + size, end) >= 0:
                at = _skip(data, start + size, end)
                continue
            if topic < 0:
                found["at"], found["fault"] = at, Fault.UNKNOWN_TOPIC.value
                return -1
            at = start + size
        rank, after = _rank(words, topic, data, at, end)
        if rank < 0:
            found["at"], found["topic"], found["fault"] = at, topic, Fault.UNKNOWN_LEVEL.value
            return -1
        ranks[topic], at = rank, after
    return at


@inline
def _signal(is_gpc: bool, data: Array, at: int, end: int) -> int:
    kind, size, number, start = _header(data, at, end)
    if kind == _TEXT:
        return text_signal(is_gpc, data, start, size)
    if kind not in (_BOOL, _NUMBER) or number not in (0.0, 1.0) or (number == 1) == is_gpc:
        return REFUSED
    return NO_SIGNAL if is_gpc else GIVEN


@inline
def _message(words: Vocabulary, data: Array, at: int, end: int, ranks: Array, found: Any) -> int:
    shape, count, _, at = _header(data, at, end)
    if shape != _MAP:
        return Fault.NOT_A_MAP.value
    has_levels, any_level, dated, fault = False, False, False, 0
    for _ in range(count):
        kind, size, _, start = _header(data, at, end)
        field = -1
        for word in range(len(_FIELDS) if kind == _TEXT else 0):
            field = word if _is_word(words, word, data, start, size) else field
        at = start + size if kind == _TEXT else _skip(data, at, end)
        if at < 0:
            return Fault.MALFORMED.value
        kind, size, number, start = _header(data, at, end)
        if field == _LEVELS and kind != _NIL:
            has_levels, any_level = True, size > 0
            after = _levels(words, data, at, end, ranks, found)
            if after < 0:  # read on, since a refusal counts even beside levels that are wrong
                fault, after = int(found["fault"]), _skip(data, at, end)
            at = after
            if at < 0:
                return Fault.MALFORMED.value
            continue
        if field >= _CONSENT and kind != _NIL:
            found["signal"] = max(found["signal"], _signal(field == _GPC, data, at, end))
        if field < 0 or field >= _CONSENT or kind == _NIL:
            at = _skip(data, at, end)
            if at < 0:
                return Fault.MALFORMED.value
        elif field == _USER:
            if kind != _TEXT:
                return Fault.BAD_USER.value
            found["id_start"], found["id_size"], at = start, size, start + size
        elif field == _TS:
            if kind != _NUMBER or not 0 <= number < 2.0**62:
                return Fault.BAD_TS.value
            found["ts"], at, dated = int(number), start, True
        elif field == _SCALED_FROM:
            if kind != _NUMBER or not number >= 0:
                return Fault.BAD_SCALED_FROM.value
            found["scaled_from"], at = int(min(number, MAX_SCALED_FROM)), start
        elif kind == _BOOL:
            found["kind"], at = SUPPRESS if number else ALLOW, start
        else:
            return Fault.BAD_SUPPRESS.value
    if at != end:
        return Fault.MALFORMED.value
    if found["kind"] == ALLOW and any_level:  # a schema may have given the field a default
        found["kind"] = PROFILE
    in_seconds = dated and _SECONDS_FROM <= found["ts"] < _SECONDS_TO
    found["ts"] *= 1000 if in_seconds else 1  # a refusal or a suppression must still take effect
    if found["signal"] == REFUSED and found["kind"] == PROFILE:
        found["kind"] = REFUSE if dated else ERASE
        return Fault.NONE.value
    if fault:
        return fault
    if found["kind"] != PROFILE:
        return Fault.BAD_SUPPRESS.value if any_level else Fault.NONE.value
    if in_seconds:
        return Fault.TS_IN_SECONDS.value
    return Fault.NONE.value if has_levels else Fault.NO_LEVELS.value


@inline
def _identify(data: Array, key_start: int, key_size: int, plain_key: bool, found: Any) -> int:
    start, size = found["id_start"], found["id_size"]
    agree = size == key_size and same_bytes(data, start, data, key_start, size)
    if key_size and not (plain_key or agree) and data[key_start] in (0x22, 0x7B, 0, 1):
        return Fault.WRAPPED_KEY.value
    if size < 0 and not key_size:
        return Fault.NO_USER.value
    if size < 0:
        found["id_start"], found["id_size"] = start, size = key_start, key_size
    elif key_size and not agree:
        return Fault.KEY_DIFFERS.value
    if found["kind"] == PROFILE and is_placeholder(data, start, size):
        return Fault.PLACEHOLDER.value
    valid = 0 < size <= MAX_ID_BYTES and is_utf8(data, start, start + size)
    return Fault.NONE.value if valid else Fault.BAD_USER.value


@kernel
def parse(
    words: Vocabulary,
    data: Array,
    starts: Array,
    sizes: Array,
    sent: Array,
    now_ms: int,
    levels: Array,
    parsed: Array,
    plain_keys: bool,
) -> int:
    """Returns how many are faulty. The texts are all the values, and then all the keys.

    A value of size -1 is a tombstone.
    """
    count, faults = len(parsed), 0
    for i in range(count):
        found, start, end = parsed[i], starts[i], starts[i] + sizes[i]
        found["id_size"], found["ts"], found["kind"], fault = -1, sent[i], PROFILE, 0
        if sizes[i] < 0:
            found["kind"] = ERASE
        elif sizes[i] > MAX_MESSAGE_BYTES:
            fault = Fault.TOO_LARGE.value
        elif sizes[i] and data[start] in (0x7B, 0x5B, 0x20, 0x09, 0x0A, 0x0D, 0xEF):
            fault = Fault.JSON.value  # a brace, a bracket, white space or a byte-order mark
        else:
            fault = _message(words, data, start, end, levels[i], found)
            if fault and _skip(data, start, end) != end:
                fault = Fault.MALFORMED.value
        if not fault:
            fault = _identify(data, starts[count + i], max(sizes[count + i], 0), plain_keys, found)
        if not fault and found["ts"] > now_ms + MAX_AHEAD_MS:
            if found["kind"] in (
                ERASE,
                SUPPRESS,
                REFUSE,
            ):  # no clock keeps these from taking effect
                found["ts"] = now_ms
            else:
                fault = Fault.TS_AHEAD.value
        found["fault"], faults = fault, faults + (fault > 0)
    return faults
