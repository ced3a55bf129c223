import pytest

from cordstream.profiles.settings import EventSettings
from cordstream.schema.topics import Schema
from cordstream.wire.bodies import JSON, split_messages
from cordstream.wire.events import EventDecoder
from cordstream.wire.profiles import ProfileDecoder

SCHEMA = Schema.uniform(["news"], ["no", "yes"])


@pytest.mark.parametrize("odd", [rb'"cut \ud83d"', rb'["\ude00\\"]', b"9" * 5000, b"1e999"])
def test_an_ignored_field_may_hold_anything(odd):
    profile = rb'{"user": "\ud83d\ude00\\ud83d", "title": %b, "levels": [1]}' % odd
    lone = rb'{"user": "\ud83d", "levels": [1]}'
    messages = split_messages(b"[%b, %b]" % (profile, lone), JSON)
    batch, rejections = ProfileDecoder(SCHEMA).decode(messages, 0)
    assert batch.ids.strings() == ["\N{GRINNING FACE}\\ud83d"]
    assert [place for place, _ in rejections] == [1]

    event = b'{"user": "u", "topic": "news", "title": %b}' % odd
    events, rejections = EventDecoder(EventSettings(), SCHEMA).decode([event], [1], 1)
    assert (len(events), rejections) == (1, [])
