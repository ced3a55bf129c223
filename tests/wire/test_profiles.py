import json

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cordstream.schema.batch import ALLOW, ERASE, SUPPRESS, ProfileBatch
from cordstream.schema.limits import MAX_AHEAD_MS, MAX_ID_BYTES, MAX_MESSAGE_BYTES
from cordstream.schema.texts import Texts
from cordstream.schema.topics import UNKNOWN, Schema, Topic
from cordstream.wire.keys import key_of, user_of
from cordstream.wire.profiles import ProfileDecoder, encode_profiles

NAMES = ("no", "some", "high")
SCHEMA = Schema((Topic("news", NAMES), Topic("météo", NAMES), Topic("stars", (-1, 1, 2.5, 300))))
DECODER = ProfileDecoder(SCHEMA)
NOW = 1_800_000_000_000
ENCODINGS = [msgpack.packb, lambda message: json.dumps(message).encode()]


def one(value, key=None):
    batch, rejected = DECODER.decode([value], NOW, [key])
    return rejected[0].reason if rejected else batch


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize(
    ("levels", "ranks"),
    [
        ({"news": "high", "météo": 1, "stars": 2.5}, [2, 1, 2]),
        ({"météo": None}, [0, UNKNOWN, 0]),
        ({}, [0, 0, 0]),
        ([2.0, "no", 1], [2, 0, 1]),
        ([None, 0, -1], [UNKNOWN, 0, 0]),
        ([0, 0, 300], [0, 0, 3]),
    ],
)
def test_levels_become_ranks(encode, levels, ranks):
    batch = one(encode({"extra": [{"a": [1.5]}], "user": "u", "levels": levels, "ts": 5}))
    assert (batch.ids.strings(), batch.levels.tolist(), batch.ts.tolist()) == (["u"], [ranks], [5])


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ([], "must be a map"),
        ({"levels": {}}, "no user id"),
        ({"user": "", "levels": {}}, "must be text"),
        ({"user": 7, "levels": {}}, "must be text"),
        ({"user": "x" * (MAX_ID_BYTES + 1), "levels": {}}, "1 to 512 bytes"),
        ({"user": "u"}, "`levels` is missing"),
        ({"user": "u", "levels": 3}, "map of topics"),
        ({"user": "u", "levels": [0, 0]}, "lists 2 levels for 3 topics"),
        ({"user": "u", "levels": {"nevs": 1}}, "unknown topic 'nevs'; did you mean 'news'?"),
        ({"user": "u", "levels": {"news": 3}}, "unknown level 3 for topic 'news'"),
        ({"user": "u", "levels": {"news": True}}, "unknown level True"),
        ({"user": "u", "levels": {"news": 0.5}}, "unknown level 0.5"),
        ({"user": "u", "levels": {"stars": 0}}, "unknown level 0 for topic 'stars'"),
        ({"user": "u", "levels": {"stars": ""}}, "unknown level ''"),
        ({"user": "u", "levels": {}, "ts": -1}, "`ts` must be"),
        ({"user": "u", "levels": {}, "ts": "now"}, "`ts` must be"),
        ({"user": "u", "levels": {}, "ts": NOW + MAX_AHEAD_MS + 1}, "a day ahead"),
        ({"user": "u", "levels": {"news": 1}, "suppress": True}, "without `levels`"),
        ({"user": "u", "levels": {}, "pad": "x" * MAX_MESSAGE_BYTES}, "over 262,144 bytes"),
    ],
)
def test_a_rejection_names_its_cause(encode, message, reason):
    assert reason in one(encode(message))


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"\xff",
        b"{",
        b"\xdf\xff\xff\xff\xff",
        b"\x81\xa6levels\xdd\xff\xff\xff\xff",
        b"\x81\xa1x\xdb\xff\xff\xff\xff",
        b"\x81\xa6levels\x93" + b"\x91" * 100_000 + b"\x00\x00\x00",
        b'{"user": "u", "levels": [0, 0, 1], "x": ' + b"[" * 100_000,
        b'{"user": "\\ud800", "levels": {}}',
        b'{"user": "u", "levels": {}, "ts": 1' + b"0" * 40 + b"}",
        msgpack.packb({"user": "u", "levels": {}}) + b"\x00",
    ],
    ids=lambda value: repr(value[:24]),
)
def test_neighbours_of_an_unreadable_message_are_kept(value):
    good = msgpack.packb({"levels": {}})
    batch, rejected = DECODER.decode([good, value, good], NOW, [b"a", b"u", b"b"])
    assert batch.ids.strings() == ["a", "b"]
    assert [rejection.place for rejection in rejected] == [1]


def test_keys_tombstones_and_suppressions():
    values = [
        None,
        b'{"suppress": true}',
        b'\xef\xbb\xbf{"suppress": false}',
        None,
        b'{"user": "b", "levels": {}}',
    ]
    batch, rejected = DECODER.decode(
        values, NOW, [b"a", b"b", b"c", None, b"a"], np.array([7, 8, -1, 0, 0])
    )
    assert batch.kinds.tolist() == [ERASE, SUPPRESS, ALLOW]
    assert batch.ts.tolist() == [7, 8, NOW]
    assert [reason[:10] for _, reason in rejected] == ["no user id", "the record"]


@given(st.binary(min_size=1, max_size=5) | st.text(min_size=1).map(str.encode))
@settings(max_examples=600)
def test_a_key_is_accepted_exactly_when_python_can_decode_it(key):
    valid = key.decode(errors="ignore").encode() == key
    assert isinstance(one(None, key_of(key) if valid else key), ProfileBatch) == valid
    assert not valid or user_of(key_of(key)) == key


@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_what_is_encoded_decodes_to_the_same(format):
    levels = np.random.default_rng(0).choice([0, 1, 2, UNKNOWN], (50, 3)).astype(np.uint8)
    ids = [f'{i}/ "é😀' * (i + 1) for i in range(40)] + [str(i) for i in range(10)]
    batch = ProfileBatch.of(Texts.of(ids), levels, NOW, np.arange(50))
    again, rejected = DECODER.decode(encode_profiles(SCHEMA, batch, format), NOW)
    assert (again.ids.strings(), again.ts.tolist(), rejected) == (ids, list(range(50)), [])
    assert (again.levels == levels).all()


def test_mutated_messages_are_refused_or_read_as_msgpack_reads_them():
    rng = np.random.default_rng(0)
    seeds = [
        msgpack.packb({"user": "u1", "levels": {"news": "high", "stars": 2.5}, "ts": NOW}),
        msgpack.packb({"x": [b"ab", -200, 70000, None], "levels": [1, None, 300], "user": "é"}),
        msgpack.packb({"user": "u", "levels": [0, 1, 2.5]}, use_single_float=True),
    ]
    values = []
    for _ in range(30_000):
        value = bytearray(seeds[rng.integers(len(seeds))])
        for at in rng.integers(1, len(value), rng.integers(1, 3)):
            value[at] = rng.integers(256)
        values.append(bytes(value[: rng.integers(1, 8 * len(value))]))
    batch, rejected = DECODER.decode(values, NOW)
    kept = sorted(set(range(len(values))) - {place for place, _ in rejected})
    assert 1000 < len(kept) < 20_000
    for index, user, ranks in zip(kept, batch.ids.strings(), batch.levels.tolist(), strict=True):
        try:
            message = msgpack.unpackb(values[index], unicode_errors="replace", strict_map_key=False)
        except ValueError, TypeError:  # an ignored field that Python cannot hold
            continue
        given_levels = message["levels"]
        if isinstance(given_levels, list):
            given_levels = dict(zip(SCHEMA.names, given_levels, strict=True))
        assert message["user"] == user
        for topic, rank in zip(SCHEMA.topics, ranks, strict=True):
            level = given_levels.get(topic.name, topic.levels[0])
            spellings = (
                [None] if rank == UNKNOWN else [topic.levels[rank], *[rank] * (not topic.numeric)]
            )
            assert level in spellings
