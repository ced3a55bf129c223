"""The daemon stops and explains, and the remedy that it names works."""

import json
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, TopicPartition

from tests.conftest import start_broker
from tests.support.daemons import profiles
from tests.support.data import planted
from tests.support.kafka import Topics, assert_guarantee

LEVELS, _ = planted(300, 10, 3)
USERS = [f"u{n}" for n in range(300)]


@pytest.fixture
def used(daemons, kafka_address):
    """A stopped daemon that has published 200 users."""
    topics = Topics(kafka_address, partitions=1)
    daemon = daemons(topics).start()
    topics.send(profiles(LEVELS[:200]))
    daemon.client.refine()
    daemon.settled()
    daemon.stop()
    with closing(KafkaAdminClient(bootstrap_servers=kafka_address)) as admin:
        yield daemon, topics, admin


def refuses_until_reattached(daemon, topics, cause, expected):
    message = daemon.start(wait=None).exit_message()
    assert cause in message
    assert "cordstream run --reattach" in message
    daemon.start("--reattach").settled()
    assert_guarantee(topics, daemon.client, expected)
    daemon.stop()
    assert daemon.start().settled()["users"] == len(expected)


def test_offsets_that_have_aged_out(used):
    daemon, topics, admin = used
    topics.send(profiles(LEVELS[200:], start=200))
    admin.delete_records({TopicPartition(topics.profiles, 0): 250})
    refuses_until_reattached(daemon, topics, "aged out", USERS[:200] + USERS[250:])


@pytest.mark.parametrize("role", ["input", "memberships", "changelog"])
def test_a_recreated_topic(used, role):
    daemon, topics, _ = used
    name = {"input": topics.profiles, "memberships": topics.memberships}.get(
        role, f"{topics.memberships}.{role}"
    )
    topics.delete(name)
    if role == "input":
        topics.create_input(1)
    topics.send(profiles(LEVELS[200:], start=200) * 3)
    refuses_until_reattached(daemon, topics, f"the {role} topic was deleted", USERS)


@pytest.mark.long
def test_another_cluster_and_a_broker_that_comes_and_goes(used, tmp_path_factory):
    daemon, topics, _ = used
    broker = start_broker(tmp_path_factory.mktemp("other"))
    try:
        moved = Topics(broker.address)
        moved.profiles, moved.memberships = topics.profiles, topics.memberships
        daemon.configure(kafka={"bootstrap": broker.address})
        refuses_until_reattached(daemon, moved, "another cluster", USERS[:200])
        daemon.kill(), broker.kill()

        daemon.start(wait="/healthz")
        assert daemon.client.lookup("u1")["segments"]
        assert (daemon.request("GET", "/readyz").status, daemon.metric("kafka_up")) == (503, 0)
        broker.start()
        moved.send(profiles(LEVELS[200:], start=200))
        daemon.settled()
        assert_guarantee(moved, daemon.client, USERS)
        broker.kill()
        assert (daemon.request("GET", "/readyz").status, daemon.metric("kafka_up")) == (503, 0)
        assert daemon.client.lookup("u299")["segments"]
        daemon.stop()
    finally:
        broker.kill()


def test_an_output_topic_without_compaction(daemons, kafka_address):
    topics = Topics(kafka_address)
    with closing(topics.admin()) as admin:
        admin.create(topics.memberships, 1, {"cleanup.policy": "delete"})
    assert "--add-config cleanup.policy=compact" in daemons(topics).start(wait=None).exit_message()


def test_users_from_elsewhere_are_not_mixed_into_a_group(used, daemons, tmp_path):
    _, topics, admin = used
    (file := tmp_path / "other.jsonl").write_text("\n".join(map(json.dumps, profiles(LEVELS))))
    (other := daemons(topics)).run("fit", file)
    assert "belong to other workers" in other.start(wait=None).exit_message()
    with closing(topics.admin()) as ours:
        for name in (
            name for name in admin.list_topics() if name.startswith(topics.section["group"])
        ):
            config = ours.describe(name).config
            bound = (
                "max.compaction.lag.ms" if config["cleanup.policy"] == "compact" else "retention.ms"
            )
            assert 0 < int(config[bound]) <= 7 * 86_400_000


def test_another_group_on_the_same_output_is_refused_before_it_writes(used, daemons):
    daemon, topics, _ = used
    written = [f"{topics.memberships}{suffix}" for suffix in ("", ".changelog", ".control")]
    before = [len(list(topics.read(name))) for name in written]
    staging = daemons(topics)
    staging.configure(kafka={"group": "staging"})
    assert "used by another consumer group" in staging.start(wait=None).exit_message()
    assert [len(list(topics.read(name))) for name in written] == before

    daemon.configure(kafka={"group": f"{topics.section['group']}-renamed"})
    refuses_until_reattached(daemon, topics, "used by another consumer group", USERS[:200])


def test_a_second_site_is_refused_before_it_writes(used, daemons):
    _, topics, admin = used
    written = [f"{topics.memberships}{suffix}" for suffix in ("", ".changelog", ".control")]
    before = [len(list(topics.read(name))) for name in written]
    half = {"topics": ["t0", "t1", "t2", "t3", "t4", "gardening", "chess"]}
    for change, cause in (
        ({"schema": half}, "have other topics"),
        ({"schema": {"topics": half["topics"][:5]}}, "would remove t5"),
        ({"kafka": {"profiles": f"{topics.profiles}-2"}}, f"which reads {topics.profiles}."),
        ({"kafka": {"memberships": f"{topics.memberships}-2"}}, "belongs to the deployment"),
    ):
        (other := daemons(topics)).configure(**change)
        message = other.start(wait=None).exit_message()
        assert cause in message
        assert "its own kafka.group" in message
    assert [len(list(topics.read(name))) for name in written] == before
    assert f"{topics.memberships}-2" not in admin.list_topics()
