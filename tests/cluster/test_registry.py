"""Messages from Confluent's own serialisers, through a real broker and a real registry."""

import json
import signal
import subprocess
import sys
import tomllib
from contextlib import closing
from datetime import UTC, datetime
from importlib import import_module

import pytest
import urllib3
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.daemons import until
from tests.support.kafka import Topics, second_client_is_long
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
from tools.broker.registry import SchemaRegistry

pytestmark = pytest.mark.xdist_group("registry")
SCHEMA = {"levels": ["no", "little", "medium", "high", "absolute"]}
SCHEMA["topics"] = ["news", "sports", "weather"]
PROTO = """syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "site/page.proto";
message Profile { string user = 1; map<string, string> levels = 2; int64 ts = 3; }
message Site {
  message Click {
    string user = 1; site.Page page = 2; google.protobuf.Timestamp ts = 3; bool consent = 4;
  }
}"""
PAGE = 'syntax = "proto3"; package site; message Page { string url = 1; }'


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with closing(SchemaRegistry(tmp_path_factory.mktemp("registry"))) as server:
        server.client = SchemaRegistryClient({"url": server.url})
        yield server


def record(name, **fields):
    fields = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def avro(registry, schema, value):
    serialise = AvroSerializer(registry.client, json.dumps(schema))
    subject = f"any-{abs(hash(json.dumps(schema)))}"
    return serialise(value, SerializationContext(subject, MessageField.VALUE))


def framed(registry, subject, text, kind, references=()):
    body = {"schemaType": kind, "schema": text, "references": references}
    answer = urllib3.request("POST", f"{registry.url}/subjects/{subject}/versions", json=body)
    assert answer.status == 200, answer.data
    return b"\0" + answer.json()["id"].to_bytes(4)


def profiles_of(daemon, users):
    found = ((user, daemon.client.lookup(user, explain=True)) for user in users)
    return {user: answer["explain"]["profile"] for user, answer in found if answer}


def reasons(daemon):
    letters = daemon.run("dead-letters", "--json").stdout
    return [json.loads(line)["reason"] for line in letters.splitlines()]


def compiled(folder, monkeypatch):
    (folder / "site_").mkdir()
    (folder / "site_/page.proto").write_text(PAGE)
    (folder / "clicks.proto").write_text(PROTO.replace("site/", "site_/"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=."]
    subprocess.run([*protoc, "clicks.proto", "site_/page.proto"], cwd=folder, check=True)
    monkeypatch.syspath_prepend(folder)
    return import_module("clicks_pb2")


def test_every_kind_of_schema_in_and_avro_out(
    kafka_address, registry, daemons, tmp_path, monkeypatch
):
    topics, types = Topics(kafka_address, format="avro"), compiled(tmp_path, monkeypatch)
    topics.section["events"] = clicks = f"{topics.profiles}-clicks"
    sections = {"schema": SCHEMA, "events": {"url": "page.url"}}
    sections["model"] = {"min_segment_users": 1, "segments": 2}
    daemon = daemons(topics, schema_registry={"url": registry.url}, **sections).start()

    first = record("Click", user="string", page=record("Page", url="string"))
    micros = {"type": "long", "logicalType": "timestamp-micros"}
    evolved = record("Click", ts=micros, user=["null", "long"], page=record("Page", url="string"))
    when = datetime(2024, 3, 1, tzinfo=UTC)
    framed(registry, "page", PAGE, "PROTOBUF")
    page = {"name": "site/page.proto", "subject": "page", "version": 1}
    proto = framed(registry, "proto", PROTO, "PROTOBUF", [page])
    as_json = framed(
        registry, "json", '{"$schema": "http://json-schema.org/draft-07/schema#"}', "JSON"
    )

    def protobuf(event, consent=True):
        click = types.Site.Click(**event, ts=when, consent=consent)
        return proto + bytes([4, 2, 0]) + click.SerializeToString()  # message 1, and its first

    writers = [
        lambda event: avro(registry, first, event),
        lambda event: avro(registry, evolved, event | {"user": int(event["user"]), "ts": when}),
        protobuf,
        lambda event: as_json + json.dumps(event).encode(),
    ]
    events = [{"user": str(user), "page": {"url": path}} for user, path in VIEWS]
    values = [writers[n % 4](event) for n, event in enumerate(events)]
    topics.produce(clicks, (None, values[0][5:]), headers={"__value_schema_id": values[0][:5]})
    refusal = protobuf({"user": "4", "page": {"url": "/news"}}, consent=False)
    bad = [values[0][:-3], b"\0\0\0\x77\x77unknown", b"\1" + bytes(20)]
    topics.produce(clicks, *((None, value) for value in [*values[1:], refusal, *bad]))

    levels = {"type": "map", "values": "string"}
    profile = record("Profile", levels=["null", levels], suppress="boolean", ts=micros)
    high = {"levels": {"news": "high"}, "suppress": False, "ts": when}
    text = framed(registry, "text", '"string"', "AVRO")
    key = {u: text + bytes([2 * len(u)]) + u.encode() for u in ("avro", "erased", "barred")}
    message = types.Profile(user="proto", levels={"news": "high"}, ts=1_709_287_200_000)
    topics.produce(
        topics.profiles,
        *((key[user], avro(registry, profile, high)) for user in key),
        (avro(registry, record("Key", user="string"), {"user": "erased"}), None),
        (key["barred"], avro(registry, profile, high | {"levels": None, "suppress": True})),
        (None, proto + b"\0" + message.SerializeToString()),
        partition=0,
    )
    daemon.settled()
    daemon.client.refine()
    daemon.settled()
    assert interests(profiles_of(daemon, "1234")) == THREE_READERS
    assert interests(profiles_of(daemon, [*key, "proto"])) == [[("news", "high")]] * 2
    found = sorted(reasons(daemon))
    assert found[0].startswith("it does not fit its schema")
    assert [reason.endswith("does not have it") for reason in found[1:]] == [True, True]

    read = AvroDeserializer(registry.client)
    context = SerializationContext(topics.memberships, MessageField.VALUE)
    last = {m.key().decode(): m.value() for m in topics.read(topics.memberships)}
    published = {user: read(value, context) for user, value in last.items() if value}
    served = {user: daemon.client.lookup(user) for user in ("1", "2", "3", "avro", "proto")}
    assert published == {user: one | {"tiers": [], "audiences": []} for user, one in served.items()}


@second_client_is_long
def test_input_waits_for_the_registry(topics, registry, daemons):
    profile = record("Profile", user="string", levels={"type": "map", "values": "string"})
    early, late = (avro(registry, profile, {"user": u, "levels": {}}) for u in ("early", "late"))
    daemon = daemons(topics, schema=SCHEMA).start()
    topics.produce(topics.profiles, (None, early))
    daemon.settled()
    assert "set schema_registry.url" in reasons(daemon)[0]

    daemon.stop()
    daemon.configure(schema_registry={"url": registry.url})
    daemon.start()
    registry.process.send_signal(signal.SIGSTOP)
    try:
        topics.produce(topics.profiles, (None, late), (None, {"user": "plain", "levels": {}}))
        until(lambda: daemon.metric('faults_total{part="registry"}'))
        assert daemon.answers("/readyz")
        assert daemon.client.lookup("late") is None
    finally:
        registry.process.send_signal(signal.SIGCONT)
    daemon.run("dead-letters", "--replay")
    assert (daemon.settled()["users"], len(reasons(daemon))) == (3, 1)


def test_keys_in_json(kafka_address, daemons):
    daemon = daemons(topics := Topics(kafka_address), schema=SCHEMA).start()
    lines = map(json.loads, (FOLDER / "kafka-keys.jsonl").read_text().splitlines())
    topics.produce(topics.profiles, *((line["key"], line["value"]) for line in lines), partition=0)
    daemon.client.send([{"user": '"q1"', "levels": {}}, {"user": '"q2"', "levels": {}}])
    daemon.client.erase('"q1"')
    daemon.settled()
    assert [*profiles_of(daemon, ["keep", "q1", '"q1"', '"q2"'])] == ["q1", '"q2"']
    assert reasons(daemon) == [
        "the record's key is an object, and no user id: it may hold only `user`"
    ]


@pytest.mark.parametrize(
    "name",
    [
        name if name == "iis.log" else pytest.param(name, marks=pytest.mark.long)
        for name in OF_EVENTS
    ],
)
def test_a_sample_gives_the_same_profiles_through_kafka(kafka_address, daemons, name):
    topics, config = Topics(kafka_address), init(FOLDER / name)
    topics.section["events"] = clicks = f"{topics.profiles}-clicks"
    daemon, expected = (
        daemons(topics, **tomllib.loads(config)).start(),
        derive(FOLDER / name, config)[0],
    )
    topics.produce(clicks, *((None, value) for value in messages(FOLDER / name)))
    assert (daemon.settled()["users"], profiles_of(daemon, expected)) == (3, expected)
    assert not [*topics.read(f"{topics.memberships}.dead-letters")]
