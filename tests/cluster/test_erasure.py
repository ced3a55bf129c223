"""Erasures on a real broker: of clicks, of hashed ids, and through the ways Kafka forgets."""

from contextlib import closing

import pytest

from cordstream.clock import wall_ms
from tests.cluster.test_workers import share
from tests.conftest import start_broker
from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import Topics, assert_guarantee, second_client_is_long
from tests.support.readers import with_clicks

LEVELS, _ = planted(200, 10, 3)
USERS = [f"u{n}" for n in range(len(LEVELS))]


def view(user, topic, ts):
    return user, {"user": user, "id": f"{topic}@{ts}", "url": f"/{topic}/a", "ts": ts}


def read_topics(daemon, user):
    daemon.settled()
    found = daemon.client.lookup(user, explain=True)
    return found and [name for name, level in found["explain"]["profile"].items() if level != "no"]


@second_client_is_long
def test_erased_clicks_stay_erased(daemons, topics):
    daemon = daemons(**with_clicks(topics)).start()
    events, now_ms = topics.section["events"], wall_ms()
    old = [view(user, "t1", now_ms - 1000) for user in "abc"] + [view("a", "t2", now_ms + 120_000)]
    topics.produce(events, *old)
    assert read_topics(daemon, "a") == ["t1", "t2"]

    daemon.client.erase("a"), daemon.client.suppress("b")
    topics.produce(events, view("c", "t4", now_ms + 20_000), ("c", None), *old)
    late = view("b", "t2", wall_ms())
    assert [read_topics(daemon, user) for user in "abc"] == [None] * 3

    daemon.request("DELETE", "/v1/suppressions/b")
    topics.produce(events, *(view(user, "t3", wall_ms()) for user in "abc"))
    daemon.settled()
    topics.produce(events, *old, late)
    assert [read_topics(daemon, user) for user in "abc"] == [["t3"]] * 3
    assert daemon.metric('records_total{outcome="rejected"}') == 0


def test_the_real_id_of_a_hashed_user_is_found_and_erased_but_never_published(
    daemons, kafka_address
):
    topics = Topics(kafka_address)
    daemon = daemons(**with_clicks(topics) | {"events": {"preset": "log", "key": "k" * 16}}).start()
    line = '10.0.0.{} - - [04/Jan/2020:10:00:00 +0000] "GET /t{}/a HTTP/1.1" 200 5 "-" "Mozilla"'
    topics.produce(topics.section["events"], *((None, line.format(n, n % 3)) for n in range(90)))
    daemon.client.refine()
    assert read_topics(daemon, "10.0.0.1") == ["t1"]
    assert all(daemon.client.lookup_many(["10.0.0.2", *topics.last_values()]))
    assert "model 1" in daemon.run("lookup", "10.0.0.1").stdout

    daemon.run("admin", "erase", "10.0.0.1")
    daemon.client.suppress("10.0.0.2")
    topics.produce(topics.section["events"], ("10.0.0.3", None))
    assert daemon.settled()["users"] == len(topics.last_values()) == 87
    assert daemon.client.lookup_many(["10.0.0.1", "10.0.0.2", "10.0.0.3"]) == [None] * 3
    assert not [m for m in topics.read(topics.memberships) if b"10.0.0" in m.key()]

    daemon.stop()
    daemon.sections.pop("events"), daemon.sections["kafka"].pop("events"), daemon.configure()
    assert "events.key" in daemon.start().run("admin", "erase", "10.0.0.4", check=1).stderr


@second_client_is_long
def test_users_erased_without_kafka_are_withdrawn_when_it_is_back(daemons, topics):
    daemon = daemons(topics).start()
    topics.send(profiles(LEVELS))
    daemon.client.refine(), daemon.settled(), daemon.stop()
    daemon.sections.pop("kafka"), daemon.configure()
    daemon.start().client.erase("u0"), daemon.client.suppress("u1"), daemon.stop()
    daemon.configure(kafka=topics.section)
    daemon.start().settled()
    assert_guarantee(topics, daemon.client, USERS[2:])


def test_replayed_dead_letters_keep_their_time_though_the_broker_stamps_records(
    daemons, kafka_address
):
    sections = with_clicks(topics := Topics(kafka_address))
    for name in (topics.profiles, topics.section["events"]):
        topics.create(name, message_timestamp_type="LogAppendTime")
    daemon = daemons(**sections).start()
    topics.produce(topics.profiles, *((user, {"levels": {"new": 1}}) for user in "ab"))
    topics.produce(topics.section["events"], *((u, {"who": u, "url": "/t1"}) for u in "cd"))
    daemon.settled(), daemon.client.erase("a"), daemon.client.erase("c"), daemon.stop()

    names = [*daemon.sections["schema"]["topics"], "new"]
    daemon.configure(schema={"topics": names}, events={"user": "who"})
    assert "Replayed 4; 0 are" in daemon.start().run("dead-letters", "--replay").stdout
    assert [read_topics(daemon, user) for user in "abcd"] == [None, ["new"], None, ["t1"]]


@pytest.fixture(scope="module")
def eager_address(tmp_path_factory):
    """A broker that compacts within moments."""
    broker = start_broker(tmp_path_factory.mktemp("eager"), extra={"log.cleaner.backoff.ms": 100})
    yield broker.address
    broker.kill()


def keys(topics, name):
    return {message.key() for message in topics.read(name)}


def test_tombstones_that_were_compacted_away_unread_are_noticed(daemons, eager_address):
    topics, quick = (
        Topics(eager_address),
        {"max_compaction_lag_ms": 100, "delete_retention_ms": 100},
    )
    topics.create_input(1, cleanup_policy="compact", **quick)
    daemon = daemons(topics).start()
    topics.send(profiles(LEVELS[:100]))
    daemon.settled(), daemon.stop()
    topics.send(profiles(LEVELS[100:], start=100))
    assert daemon.start().settled()["users"] == 200  # it was away as long, but missed nothing

    daemon.stop()
    topics.send([(b"u7", None)])
    until(lambda: topics.send(profiles(LEVELS[:1])) or b"u7" not in keys(topics, topics.profiles))
    assert "tombstones may be gone" in daemon.start(wait=None).exit_message()
    assert daemon.start("--reattach").settled()["users"] == 200


def test_an_erased_user_leaves_a_quiet_topic_that_was_made_beforehand(daemons, eager_address):
    topics, control = Topics(eager_address), {"cleanup_policy": "compact"}
    topics.create(topics.memberships, max_compaction_lag_ms=500, delete_retention_ms=100, **control)
    topics.create(f"{topics.memberships}.changelog", **control)
    workers = [daemons(topics).start(wait=None) for _ in range(2)]
    share(workers)
    topics.send(profiles(LEVELS))
    workers[0].client.refine(), [worker.settled() for worker in workers]
    assert b"u7" in keys(topics, topics.memberships)
    workers[0].client.erase("u7")
    until(lambda: b"u7" not in keys(topics, topics.memberships), every=0.5)
    assert len(topics.last_values()) == 199

    with closing(topics.admin()) as admin:
        bound = admin.describe(f"{topics.memberships}.changelog").config["max.compaction.lag.ms"]
    assert int(bound) == 86_400_000
    last = {m.key(): m.value() for m in topics.read(f"{topics.memberships}.control")}
    assert {value for key, value in last.items() if key.startswith(b"summary/")} == {None}
