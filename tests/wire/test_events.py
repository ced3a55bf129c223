import json

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cordstream.config import parse_config
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema
from cordstream.wire.events import EventDecoder

SCHEMA = Schema.uniform(["news", "sports", "home"], ["no", "yes"])
NOW = 1_800_000_000_000
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("url"), inner),
    max_leaves=3,
)


def decode(values, config=""):
    decoder = EventDecoder(parse_config(f"[events]\n{config}").events, SCHEMA)
    values = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    return decoder.decode(values, [NOW - 5] * len(values), NOW)


def test_bad_messages_do_not_harm_their_neighbours():
    good = {"user": "a", "topic": "news"}
    bad = [None, b"\xff", b"{", b"[]", b'{"x":' + b"[" * 10**5, good | {"x": "y" * 2**18}]
    bad += [good | {"user": {"a": 1}}, good | {"user": "u" * 513}, good | {"ts": NOW + 10**8}]
    events, rejections = decode([good, *bad, msgpack.packb(good | {"user": 7})])
    assert (events.users.strings(), events.places.tolist()) == (["a", "7"], [0, len(bad) + 1])
    assert [place for place, _ in rejections] == list(range(1, len(bad) + 1))
    assert events.ts.tolist() == [NOW - 5] * 2


@pytest.mark.parametrize(
    "ts",
    [
        1_709_287_200,
        1_709_287_200_000,
        "1709287200000000",
        1_709_287_200.0,
        "2024-03-01T10:00:00Z",
        "2024-03-01 10:00:00.000",
        "2024-03-01 10:00:00 UTC",
        "2024-03-01T15:30:00+05:30",
    ],
)
@pytest.mark.parametrize("neighbour", [[], [{"user": "b", "topic": "news"}]])
def test_spellings_of_one_time(ts, neighbour):
    events, _ = decode([{"user": "a", "topic": "news", "ts": ts}, *neighbour])
    assert events.ts[0] == 1_709_287_200_000


@pytest.mark.parametrize("ts", ["01/02/2024", 20240102, -5])
def test_a_doubtful_time_is_not_guessed(ts):
    _, rejections = decode([{"user": "a", "topic": "news", "ts": ts}])
    assert "set events.time_format" in rejections[0].reason


@pytest.mark.parametrize(
    ("fields", "topic"),
    [
        ({"url": "https://a.example/football/1?x=/news"}, "sports"),
        ({"url": "/Football"}, "sports"),
        ({"url": "/footballers"}, None),
        ({"url": "/football/live/1"}, None),
        ({"url": "https://daily.example/sports"}, "news"),
        ({"url": "https://a.example?x=1"}, "home"),
        ({"url": "/news/1", "topic": "Sports"}, "sports"),
        ({"url": "/news/1", "topic": "other"}, "news"),
        ({"topic": 12}, "news"),
        ({}, None),
    ],
)
def test_rules_come_first_then_the_field_then_the_path(fields, topic):
    rules = "'/football/live/*' = ''\n'/football/*' = 'sports'\n'daily.*' = 'news'\n12 = 'news'"
    events, rejections = decode([{"user": "a", **fields}], f"[events.rules]\n{rules}")
    assert [SCHEMA.names[at] for at in events.topics] == ([topic] if topic else [])
    assert not rejections


def test_log_lines_are_pseudonymised():
    line = b'192.0.2.1 - - [01/Jul/1995:00:00:01 -0400] "GET /news/\xe9 HTTP/1.0" 200 1\n'
    events, _ = decode([line, line], "preset = 'log'\nkey = '0123456789abcdef'")
    (user,) = set(events.users.strings())
    assert len(bytes.fromhex(user)) == 12


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("quantiles = []", "cordstream derive"),
        ("per_visit = true", "events.per_visit needs a whole file"),
        ("preset = 'log'", "events.key"),
        ("preset = 'snowplow'\nuser = 'domain_user'", "did you mean 'domain_userid'"),
    ],
)
def test_what_a_stream_cannot_do_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        decode([], config)


@pytest.mark.parametrize("preset", ["", "segment", "snowplow", "log"])
@given(
    st.lists(
        st.binary(max_size=20)
        | st.dictionaries(
            st.sampled_from(["user", "topic", "url", "ts", "userId", "type", "properties"]), VALUES
        ),
        max_size=5,
    )
)
def test_any_message_is_counted_skipped_or_rejected(preset, values):
    config = f"preset = '{preset}'\npseudonymise = false" if preset else "dwell = 'ts'"
    decoder = EventDecoder(parse_config(f"[events]\n{config}").events, SCHEMA)
    values = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    events, rejections = decoder.decode(values, [-1] * len(values), NOW)
    assert len(events) + len(rejections) + decoder.skipped.total() == len(values)
