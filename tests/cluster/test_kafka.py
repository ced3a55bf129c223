"""One worker against a real broker, with each client."""

import json
from contextlib import closing

import msgpack
import pytest

from cordstream import ProfileProducer
from cordstream.config import load_config
from cordstream.transports.kafka.topics import ensure_input
from tests.support.daemons import profiles, schema_section, until
from tests.support.data import planted
from tests.support.kafka import Topics, assert_guarantee

LEVELS, _ = planted(3000, 10, 4)
USERS = [f"u{n}" for n in range(len(LEVELS))]
UNREADABLE = [
    (b"bad", b"\xff"),
    (b"bad", b"{"),
    (b"bad", b"[]"),
    (b"bad", b'{"levels": {"t99": 1}}'),
    (b"bad", b'{"levels": {"t1": "huge"}}'),
    (b"bad", b'{"levels": [1, 2]}'),
    (None, b'{"levels": {}}'),
    (b"bad", b'{"user": "other", "levels": {}}'),
    (b"bad", b"x" * 900_000),
    (None, None),
]


def test_profiles_in_memberships_out_across_a_restart(daemons, topics):
    daemon = daemons(topics).start()
    topics.send(profiles(LEVELS[:2000]))
    assert daemon.settled()["waiting_for"] == "the first refinement"
    assert daemon.client.lookup("u1") == {"user": "u1", "model": 0, "segments": [], "core": False}
    assert topics.last_values() == {}

    assert daemon.client.refine() == 1
    daemon.settled()
    assert_guarantee(topics, daemon.client, USERS[:2000])
    daemon.stop()

    topics.send([*profiles(LEVELS[::-1]), (b"u5", None)])
    status = daemon.start().settled()
    assert status["users"] == status["summary"]["users"] == 2999
    assert_guarantee(topics, daemon.client, set(USERS) - {"u5"})
    assert daemon.metric('records_total{outcome="accepted"}') == 3000
    catalogue = topics.last_values(f"{topics.memberships}.segments")
    assert catalogue["model"] == {"model": 1, "segments": [1, 2, 3, 4]}
    assert catalogue["1"]["lineage"][0]["kind"] == "birth"
    daemon.run("check")


def test_unreadable_messages_become_dead_letters_and_can_be_replayed(daemons, topics):
    daemon = daemons(topics).start()
    good = profiles(LEVELS[: len(UNREADABLE)])
    topics.send([message for pair in zip(good, UNREADABLE * 3, strict=False) for message in pair])
    topics.send(UNREADABLE[:2] * 20)
    assert daemon.settled()["users"] == len(good)
    assert daemon.metric('records_total{outcome="rejected"}') == 50
    assert daemon.log.count("message rejected") == 10

    letters = [
        json.loads(line) for line in daemon.run("dead-letters", "--json").stdout.splitlines()
    ]
    sources = {(m.partition(), m.offset()): m.value() for m in topics.read(topics.profiles)}
    assert len(letters) == 50
    [unknown] = [letter for letter in letters if "unknown topic 't99'" in letter["reason"]]
    assert sources[unknown["partition"], unknown["offset"]] == UNREADABLE[3][1]

    daemon.stop()
    daemon.configure(schema={"topics": [*daemon.sections["schema"]["topics"], "t99"]})
    assert "Replayed 1; 49 are" in daemon.run("dead-letters", "--replay").stdout
    assert daemon.start().settled()["users"] == len(good) + 1


def test_every_codec_and_both_formats_are_read(daemons, topics):
    topics.section |= {"format": "json", "compression": "zstd"}
    daemon = daemons(topics).start()
    for n, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        batch = profiles(LEVELS[:100], start=100 * n)
        encode = msgpack.packb if n % 2 else lambda message: json.dumps(message).encode()
        topics.send(
            [(None, encode(m)) for m in batch], **{"compression.type": codec, "linger.ms": 50}
        )
    daemon.client.refine()
    daemon.settled()
    assert_guarantee(topics, daemon.client, USERS[:400])
    assert next(topics.read(topics.memberships)).value().startswith(b'{"user":')


def test_tiers_rtc_and_a_mixed_schema_in_the_daemon(daemons, kafka_address):
    topics, schema = Topics(kafka_address), schema_section(10) | {"positions": "frequency"}
    schema["topics"][0] = {"name": "t0", "ordered": False, "weight": 2}
    daemon = daemons(topics, schema=schema, model={"publish_tiers": True, "map": "rtc"}).start()
    topics.send(profiles(LEVELS))
    daemon.client.refine()
    assert daemon.settled()["segments"] == 4
    published = assert_guarantee(topics, daemon.client, USERS)
    assert published["u1"]["tiers"] == daemon.client.lookup("u1", explain=True)["explain"]["tiers"]
    assert daemon.request("GET", "/v1/map").json()["method"] == "rtc"


def test_aborted_transactions_are_not_read_and_an_open_one_is_lag(daemons, topics):
    daemon = daemons(topics).start()
    producer = topics.producer(**{"transactional.id": topics.profiles})
    producer.init_transactions(30)
    for user, end in (
        ("kept", producer.commit_transaction),
        ("aborted", producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.produce(topics.profiles, b'{"levels": {}}', user)
        producer.flush(30)
        end(30)
    assert daemon.settled()["users"] == 1
    producer.begin_transaction()
    producer.produce(topics.profiles, b'{"levels": {}}', "open")
    producer.flush(30)
    assert sum(lag for *_, lag in daemon.client.status()["lag"]) == 1
    producer.abort_transaction(30)
    assert [bool(found) for found in daemon.client.lookup_many(["kept", "aborted"])] == [
        True,
        False,
    ]


def test_http_writes_go_through_the_input_topic(daemons, topics):
    daemon = daemons(topics).start()
    assert daemon.client.send(profiles(LEVELS[:200]))["accepted"] == 200
    daemon.client.refine()
    daemon.client.erase("u1")
    daemon.client.suppress("u2")
    assert daemon.client.lookup_many(["u1", "u2"]) == [None, None]
    with ProfileProducer(load_config(daemon.config)) as producer:
        producer.send("u2", {"t1": "high"})
        producer.erase("u3")
        with pytest.raises(ValueError, match="unknown topic"):
            producer.send("u4", {"nope": 1})
    daemon.settled()
    assert_guarantee(topics, daemon.client, set(USERS[:200]) - {"u1", "u2", "u3"})
    assert "u1" not in topics.last_values(topics.profiles)


def test_a_fitted_state_is_published_and_an_empty_disk_recovers_it(daemons, topics, tmp_path):
    file = tmp_path / "profiles.jsonl"
    file.write_text("\n".join(map(json.dumps, profiles(LEVELS))))
    first = daemons(topics)
    first.run("fit", file)
    first.start().client.suppress("u7")
    first.settled()
    before = assert_guarantee(topics, first.client, set(USERS) - {"u7"})
    first.stop()

    second = daemons(topics).start()
    topics.send(profiles(LEVELS[7:8], start=7))
    assert second.settled()["users"] == 2999
    assert assert_guarantee(topics, second.client, before) == before


def test_expiry_withdraws_memberships_on_an_idle_stream(daemons, kafka_address):
    topics = Topics(kafka_address)
    daemon = daemons(topics, users={"expire_after": "6s"}).start()
    topics.send(profiles(LEVELS[:200]))
    daemon.client.refine()
    assert len(topics.last_values()) == 200
    until(lambda: daemon.client.status()["users"] == 0, every=0.5)
    assert topics.last_values() == {}


def test_clicks_are_counted_across_a_crash(daemons, topics):
    topics.section["events"] = clicks = f"{topics.profiles}-clicks"
    daemon = daemons(topics, events={"id": "id", "user": "user", "url": "url"}).start()

    def click(*numbers):
        producer = topics.producer()
        for n in numbers:
            producer.produce(clicks, json.dumps({"user": "u1", "id": f"e{n}", "url": "/t3/a"}))
        producer.flush(30)
        daemon.settled()
        return daemon.client.lookup("u1", explain=True)["explain"]["profile"]["t3"]

    assert click(1, 2, 3, 3) == "medium"
    daemon.kill()
    daemon.start()
    assert (click(1), click(4)) == ("medium", "high")
    daemon.client.erase("u1")
    assert click(5) == "little"


def test_the_input_topic_refuses_a_compression_bomb(kafka_address, monkeypatch):
    topics, errors = Topics(kafka_address), []
    with closing(topics.admin()) as admin:
        ensure_input(admin, topics.profiles, 1)
        monkeypatch.setattr("cordstream.transports.kafka.topics._INFLATION_CAP", {"unknown": "1"})
        assert ensure_input(admin, f"{topics.profiles}-on-an-old-broker", 1).partitions == 1
    producer = topics.producer(**{"compression.type": "zstd", "message.max.bytes": 10**8})
    producer.produce(
        topics.profiles, bytes(5 * 10**7), b"u", on_delivery=lambda e, _: errors.append(e)
    )
    producer.flush(30)
    assert errors[0]
    assert list(topics.read(topics.profiles)) == []
