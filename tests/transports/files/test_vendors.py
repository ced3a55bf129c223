"""Events as trackers, warehouses and servers write them, in files and as a stream alike."""

import csv
import io
import json
import re
import tomllib
from contextlib import closing
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet
import pytest

from cordstream.schema.errors import InputError
from tests.support.nodes import LocalNode
from tests.support.samples import (
    FOLDER,
    OF_EVENTS,
    THREE_READERS,
    VIEWS,
    derive,
    init,
    interests,
    messages,
)

AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
ROBOT = "Mozilla/5.0 (compatible; Googlebot/2.1)"
TIME, STAMP = "2024-03-01T10:00:00Z", "[01/Mar/2024:10:00:00 +0000]"
NOT_VIEWS = [("GET", "/news/a.css", 200, AGENT), ("GET", "/news/gone", 404, AGENT)]
NOT_VIEWS += [("POST", "/news/1", 200, AGENT), ("GET", "/news/1", 200, ROBOT)]


@pytest.fixture
def both_ways(tmp_path):
    """The profiles of a file after `init`. A daemon must make the same of its events."""

    def both_ways(path, sent=None):
        profiles, source = derive(path, config := init(path))
        assert not source.rejections
        (state := tmp_path / "state").mkdir()
        with closing(LocalNode(state, **tomllib.loads(config))) as node:
            node.click(*sent or messages(path))
            stored = {
                u: node.store.schema.describe(r["levels"]) for u, r in node.everyone().items()
            }
        assert stored == profiles
        return profiles

    return both_ways


def saved(tmp_path, lines, name="events"):
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    (path := tmp_path / name).write_text(text)
    return path


def table(tmp_path, rows):
    with (path := tmp_path / "events.csv").open("w") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize("name", OF_EVENTS)
def test_each_sample_gives_the_three_readers(both_ways, name):
    profiles = both_ways(FOLDER / name)
    assert interests(profiles) == THREE_READERS
    if "192.0.2." in (FOLDER / name).read_text():
        assert all(re.fullmatch("[0-9a-f]{24}", user) for user in profiles)


def combined(start="{ip} - -", end=""):
    return start + " " + STAMP + ' "{method} {path} HTTP/1.1" {status} 9 "-" "{agent}"' + end


LOGS = {
    "three hops first": combined("{ip}, 198.51.100.{n}, 10.0.0.5 - -"),
    "hops with no spaces": combined("{ip},10.0.0.{n} - Ann B. Example"),
    "hops in quotes": combined('"{ip}, 10.0.0.{n}" - -'),
    "a host and hops": combined("www.example.org:443 {ip}, 10.0.0.{n} - -"),
    "hops and the peer": combined("{ip} 10.0.0.{n} - -"),
    "an office's own address": combined("10.9.9.{n}, unknown, {ip}:4711 - -"),
    "hops last": combined("10.0.0.5 - -", ' "{ip}, 198.51.100.{n}"'),
    "bare hops last": combined("10.0.0.5 - -", " 0.01 {ip}, 198.51.100.{n} rt=1"),
    "no hops last": combined(end=' "-"'),
    "an upstream last": combined(end=' 5 "r@docker" "http://203.0.113.1:80" 203.0.113.1:80'),
    "IPv6": combined("::1 - -", ' "2001:db8::{user}, 10.0.0.{n}"'),
    "HAProxy": "Mar  1 10:00:00 lb haproxy[9]: {ip}:4{n} [01/Mar/2024:10:00:00.655] in be/s "
    '1/0/3/6/9 {status} 27 - - ---- 1/1/1/1/0 0/0 {{{agent}}} "{method} {path} HTTP/1.1"',
    "classic balancer": "2024-03-01T10:00:00.945958Z lb {ip}:28{n} 10.0.0.1:80 0.1 0.1 0.1 "
    '{status} {status} 0 29 "{method} http://www.example.org:80{path} HTTP/1.1" "{agent}" - -',
    "nginx": '{{"time_local": "01/Mar/2024:10:00:00 +0000", "remote_addr": "10.0.0.5", '
    '"remote_user": "", "http_x_forwarded_for": "{ip}, 10.0.0.{n}", "status": "{status}", '
    '"request": "{method} {path} HTTP/1.1", "http_user_agent": "{agent}"}}',
    "Caddy": '{{"ts": 1709287200.5, "status": {status}, "request": {{"remote_ip": "10.0.0.5", '
    '"method": "{method}", "uri": "{path}", "headers": {{"User-Agent": ["{agent}"], '
    '"X-Forwarded-For": ["{ip}", "10.0.0.{n}"]}}}}}}',
    "Traefik": '{{"ClientHost": "{ip}", "ClientUsername": "-", "DownstreamStatus": {status}, '
    '"RequestMethod": "{method}", "RequestPath": "{path}", "request_User-Agent": "{agent}", '
    '"StartUTC": "2024-03-01T10:00:00.123456789Z", "time": "2024-03-01T10:00:01Z"}}',
    "Google": '{{"timestamp": "2024-03-01T10:00:00Z", "httpRequest": {{"remoteIp": "{ip}", '
    '"requestMethod": "{method}", "requestUrl": "https://example.org{path}", '
    '"status": {status}, "userAgent": "{agent}"}}}}',
}


def requests(form):
    rows = [(user, "GET", path, 200, AGENT) for user, path in VIEWS]
    keys = ("user", "method", "path", "status", "agent")
    rows = [dict(zip(keys, row, strict=True)) for row in rows + [(3, *r) for r in NOT_VIEWS]]
    return [form.format(ip=f"192.0.2.{row['user']}", n=n, **row) for n, row in enumerate(rows)]


@pytest.mark.parametrize("name", LOGS)
def test_other_logs(both_ways, tmp_path, name):
    lines = requests(LOGS[name])[: -1 if name == "HAProxy" else None]  # it does not say the agent
    assert interests(both_ways(saved(tmp_path, lines))) == THREE_READERS


def test_a_reader_is_the_same_directly_and_through_any_proxy(both_ways, tmp_path):
    forms = [
        combined(),
        *(LOGS[name] for name in ("three hops first", "hops last", "no hops last")),
    ]
    lines = [requests(forms[n % 4])[n] for n in range(12)]
    assert interests(both_ways(saved(tmp_path, lines))) == THREE_READERS


def test_w3c_fields_may_change_within_a_file(tmp_path):
    one = "#Fields: date time c-ip cs-method cs-uri-stem sc-status"
    two = "#fields: date time x-edge-location c-ip cs-method cs-uri-stem sc-status cs(User-Agent)"
    first = requests("2024-03-01 10:00:00 {ip} {method} {path} {status}")
    second = requests("2024-03-01\t10:00:00\tFRA\t{ip}\t{method}\t{path}\t{status}\t{agent}")
    lines = ["#Version: 1.0", one, *first[:3], two, *(s.replace(" ", "%20") for s in second[3:])]
    path = saved(tmp_path, lines)
    assert interests(derive(path, init(path))[0]) == THREE_READERS


def ga4(user, path, name="page_view", **more):
    params = [{"key": "page_location", "value": {"string_value": f"https://example.org{path}"}}]
    event = {"event_timestamp": 1_709_287_200_000_000, "event_name": name, "event_params": params}
    return (
        event
        | {"user_pseudo_id": user and f"u{user}", "privacy_info": {"ads_storage": "Yes"}}
        | more
    )


def posthog(user, path, name="$pageview", **properties):
    event = {"uuid": f"{name}{path}", "event": name, "distinct_id": user, "timestamp": TIME}
    return event | {"properties": {"$current_url": f"https://example.org{path}", **properties}}


def segment(user, path, **more):
    event = {"type": "page", "messageId": path, "anonymousId": f"u{user}", "timestamp": TIME}
    return event | {"properties": {"path": path}} | more


def plain(user, path):
    return {"id": path, "user_id": f"u{user}", "url": path, "ts": TIME}


def as_text(event, key):
    return event | {key: json.dumps(event[key])}


GA4 = [ga4(*view) for view in VIEWS] + [ga4(1, "/weather", "scroll"), ga4(None, "/news")]
GA4 += [ga4(4, "/news", privacy_info={"ads_storage": "No"})]
POSTHOG = [posthog("phone" if u == 1 else f"u{u}", path) for u, path in VIEWS[1:]]
POSTHOG += [posthog("ann", "/", "$identify", **{"$anon_distinct_id": "phone"})]
POSTHOG += [posthog("ann", "/news/0", **{"$is_identified": True})]
SEGMENT = [segment(*view) for view in VIEWS]
STREAMS = {
    "GA4": GA4,
    "PostHog": POSTHOG,
    "PostHog with text": [as_text(event, "properties") for event in POSTHOG],
    "Segment's batches": [
        {"batch": SEGMENT[:5]},
        {"batch": SEGMENT[4:]},
        {"batch": [segment(9, "/news/9")], "context": {"userAgent": ROBOT}},
    ],
    "Segment's screens": [
        segment(user, path, type="screen", name=path.split("/")[1], properties={})
        for user, path in VIEWS
    ],
    "Connect": [{"schema": {"type": "struct"}, "payload": event} for event in SEGMENT],
    "Connect, flattened": [
        event | {"properties.path": event["properties"]["path"], "properties": None}
        for event in SEGMENT
    ],
    "Debezium in Connect": [
        {"schema": {}, "payload": {"op": op, "after": None if op == "d" else plain(*view)}}
        for view in VIEWS
        for op in "curd"
    ],
}


@pytest.mark.parametrize("name", STREAMS)
def test_trackers_and_envelopes(both_ways, tmp_path, name):
    assert interests(both_ways(saved(tmp_path, STREAMS[name]))) == THREE_READERS


def test_a_config_may_open_an_envelope_itself():
    config = "[events]\nuser = 'after.user_id'\nurl = 'after.url'"
    assert interests(derive(FOLDER / "debezium.jsonl", config)[0]) == THREE_READERS


REFUSAL = "context_consent_category_preferences_advertising"
PREFERENCES = "unstruct_event_com_snowplowanalytics_snowplow_consent_preferences_1"
TABLES = {
    "GA4 with JSON cells": [as_text(as_text(e, "event_params"), "privacy_info") for e in GA4],
    "GA4 from a query": [
        {"user_pseudo_id": user, "event_timestamp": 1_709_287_200_000_000, "page_location": path}
        for user, path in VIEWS
    ],
    "PostHog": STREAMS["PostHog with text"],
    "Segment's screens": [
        {"id": path, "anonymous_id": user, "received_at": TIME, "name": path.split("/")[1]}
        | {REFUSAL: user < 4}
        for user, path in [*VIEWS, (4, "/news/8")]
    ],
    "Snowplow": [
        {"event": "page_view", "domain_userid": user, "page_url": path, "collector_tstamp": TIME}
        | {"network_userid": "00000000-0000-0000-0000-000000000000", PREFERENCES: refusal}
        for user, path, refusal in [(*view, "") for view in VIEWS]
        + [("", "/news/9", ""), (4, "/news/9", '{"event_type": "deny_all"}')]
    ],
}


@pytest.mark.parametrize("name", TABLES)
def test_warehouse_tables(both_ways, tmp_path, name):
    assert interests(both_ways(table(tmp_path, TABLES[name]))) == THREE_READERS


@pytest.mark.parametrize("name", ["GA4", "PostHog with text", "Connect, flattened"])
def test_parquet(tmp_path, name):
    pyarrow.parquet.write_table(pa.Table.from_pylist(STREAMS[name]), path := tmp_path / "events")
    assert interests(derive(path, init(path))[0]) == THREE_READERS


def test_avro_files_of_events_and_of_profiles(tmp_path):
    moment = {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    when = datetime(2024, 3, 1, tzinfo=UTC)

    def avro(field, kind, rows):
        fields = [{"name": "user", "type": "string"}, {"name": field, "type": kind}, moment]
        records = [{"user": str(user), field: value, "ts": when} for user, value in rows]
        schema = {"type": "record", "name": "Row", "fields": fields}
        fastavro.writer(stream := io.BytesIO(), schema, records, "deflate")
        (path := tmp_path / field).write_bytes(stream.getvalue())
        return path

    path = avro("url", "string", VIEWS)
    assert interests(derive(path, init(path))[0]) == THREE_READERS
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="not readable as Avro"):
        init(path)
    levels = [(n, dict(own)) for n, own in enumerate(THREE_READERS)]
    path = avro("levels", {"type": "map", "values": "string"}, levels)
    assert interests(derive(path, init(path))[0]) == THREE_READERS


@pytest.mark.parametrize("name", ["snowplow-warehouse.csv", "segment-pages.csv", "user-NULL.csv"])
@pytest.mark.parametrize(
    ("separator", "spelling"),
    [(";", "%Y/%m/%d %H:%M:%S"), ("\t", "%d %b %Y %I:%M %p GMT"), ("|", "%a, %d %b %Y %T +0000")],
)
def test_how_a_table_was_saved_changes_nothing(tmp_path, name, separator, spelling):
    header, *rows = csv.reader((FOLDER / name).read_text().splitlines())

    def respelled(cell):
        dated = cell.startswith("2024-")
        return datetime.fromisoformat(cell[:19]).strftime(spelling) if dated else cell

    with (path := tmp_path / name).open("w") as file:
        top = [["Page views"], [], [name.upper() for name in header]]
        csv.writer(file, delimiter=separator).writerows(top + [map(respelled, row) for row in rows])
    profiles, source = derive(path, init(path))
    assert (interests(profiles), source.rejections) == (THREE_READERS, [])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["url,ts", *(f"{path},{TIME}" for _, path in VIEWS)], "set events.user. It has 'url'"),
        (["who,section", *(f"{user},{path[1:5]}" for user, path in VIEWS)], "set events.user"),
        (["user,where,when", *(f"{u},{path},{TIME}" for u, path in VIEWS)], "perhaps to 'where'"),
        (["user,action,ts", *(f"{user},read,{TIME}" for user, _ in VIEWS)], "set events.url or"),
        (requests('{{"from": "{ip}", "to": "{path}", "code": {status}}}'), "set events.user; and"),
        (requests("{ip} | {method} {path} | {status}"), "access log in a format that is not known"),
    ],
)
def test_events_that_cannot_be_mapped_are_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        init(saved(tmp_path, lines))


def test_an_implausible_result_is_pointed_out(tmp_path):
    text = init(saved(tmp_path, ["user,url", *(f"proxy,/en{path}" for _, path in VIEWS)]))
    assert "8 are by one user" in text
    assert "8 have the one topic 'en'" in text
    assert "check this" not in init(FOLDER / "combined.log")


def test_apps_are_readers_and_agents_can_be_kept_or_dropped(tmp_path):
    phone = "Mozilla/5.0 (Linux; Android 14; wv) AppleWebKit/537.36 Mobile Safari/537.36 "
    readers = ["okhttp/4.12.0", phone + "MetaIAB Facebook", phone + "WhatsApp/2.24"]
    robots = ["WhatsApp/2.24 A", "curl/8.1", phone + ROBOT]
    path = saved(tmp_path, [{"user": a, "user_agent": a, "url": "/news"} for a in readers + robots])
    assert [*derive(path, "")[0]] == readers
    config = "[events]\nkeep_agents = ['CURL/']\ndrop_agents = ['(Linux; Android']"
    assert [*derive(path, config)[0]] == ["okhttp/4.12.0", "curl/8.1"]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("strays", [[0], [7], [1, 2], [2, 6]])
def test_a_stray_quote_swallows_no_rows(tmp_path, separator, strays):
    rows = [(str(u), '"Never' if n in strays else "A title", p) for n, (u, p) in enumerate(VIEWS)]
    path = saved(tmp_path, map(separator.join, [("user", "title", "url"), *rows]))
    assert interests(derive(path, "")[0]) == THREE_READERS
