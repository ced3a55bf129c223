import json

import msgpack
import pytest

from cordstream.profiles.settings import EventSettings
from cordstream.schema.errors import RequestError
from cordstream.schema.events import Act
from cordstream.schema.topics import Schema
from cordstream.wire.bodies import JSON, MSGPACK, NDJSON, split_events
from cordstream.wire.events import EventDecoder

EVENTS = [{"type": "page", "userId": user, "category": "news"} for user in "ab"]
LINES = "\n".join(map(json.dumps, EVENTS)).encode()


def acts(values, preset="segment"):
    decoder = EventDecoder(EventSettings(preset=preset), Schema.uniform(["news"], [0, 1]))
    events, rejections = decoder.decode(values, [5] * len(values), 1_800_000_000_000)
    assert not rejections
    return events.topics.tolist()


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (json.dumps(EVENTS).encode(), JSON),
        (json.dumps({"batch": EVENTS, "sentAt": 1}, indent=1).encode(), JSON),
        (LINES, NDJSON),
        (LINES, JSON),
        (msgpack.packb(EVENTS), MSGPACK),
        (msgpack.packb({"batch": EVENTS}), MSGPACK),
    ],
)
def test_every_form_of_body(body, media_type):
    assert acts(split_events(body, media_type)) == [0, 0]


@pytest.mark.parametrize("body", [b'{"batch": [{}', b'{"batch": 1}', b"[", b"user,topic"])
def test_a_broken_body_is_refused(body):
    with pytest.raises(RequestError, match="the body must be an array"):
        split_events(body, JSON)


@pytest.mark.parametrize(
    ("context", "act"),
    [
        (
            {"consent": {"categoryPreferences": {"Advertising": False, "Analytics": True}}},
            Act.ERASE,
        ),
        ({"consent": {"categoryPreferences": {"Advertising": True, "Analytics": False}}}, 0),
        ({"consent": {"categoryPreferences": "none"}}, Act.ERASE),
        ({"consent": {}}, 0),
        ({"consentManagement": {"deniedConsentIds": ["C0004"]}}, Act.ERASE),
        ({"consentManagement": {"deniedConsentIds": ["C0002"], "allowedConsentIds": []}}, 0),
    ],
)
def test_the_consent_fields_of_segment_and_rudderstack(context, act):
    assert acts([json.dumps(EVENTS[0] | {"context": context}).encode()]) == [act]
    batch = json.dumps({"batch": EVENTS, "context": context}).encode()
    assert acts(split_events(batch, JSON)) == [act, act]


@pytest.mark.parametrize(
    ("name", "data", "refuses"),
    [
        ("consent_withdrawn", {"all": True}, True),
        ("consent_preferences", {"eventType": "deny_all"}, True),
        ("consent_preferences", {"eventType": "allow_selected", "consentScopes": ["stats"]}, True),
        ("consent_preferences", {"eventType": "allow_selected", "consentScopes": ["Ads"]}, False),
        ("link_click", {"eventType": "deny_all"}, False),
    ],
)
def test_snowplows_consent_events(name, data, refuses):
    inner = {"schema": f"iglu:com.snowplowanalytics.snowplow/{name}/jsonschema/1-0-0", "data": data}
    cells = {3: "2024-03-01 10:00:00", 5: "unstruct", 15: "d1", 58: json.dumps({"data": inner})}
    line = "\t".join(cells.get(at, "") for at in range(131)).encode()
    assert acts([line], "snowplow") == [Act.REFUSE] * refuses
