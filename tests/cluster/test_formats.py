"""What format 1 left in a state and in Kafka opens whole. `tools/trial upgrade` wrote the files."""

import gzip
import shutil
from contextlib import closing

import msgpack

from cordstream.store import Reader
from cordstream.transports.kafka.topics import COMPACTED, RETAINED
from tests.support.daemons import until
from tests.support.data import ROOT, scaled_levels
from tests.support.kafka import Topics, assert_guarantee
from tests.support.readers import Readers, with_clicks

FORMATS = ROOT / "tests" / "store" / "formats"


def unzipped(name):
    return gzip.decompress((FORMATS / name).read_bytes())


def stored(daemon):
    with Reader(daemon.state) as state:
        chunks = [(users.ids.strings(), users.levels.tolist()) for users in state.scan()]
    return {user: row for ids, rows in chunks for user, row in zip(ids, rows, strict=True)}


def test_counters_go_on_under_the_old_rule_until_the_owner_switches(
    daemons, kafka_address, tmp_path
):
    topics, readers = Topics(kafka_address), Readers(200)
    daemon = daemons(**with_clicks(topics))
    (backup := tmp_path / "backup.db").write_bytes(unzipped("1-clicks.db.gz"))
    daemon.run("restore", backup)
    readers.visit()  # the clicks that the fixture holds
    daemon.start("--reattach")
    readers.click(topics)
    daemon.client.refine(), daemon.settled()
    assert readers.stored_levels(daemon.client) == readers.plain_levels()

    daemon.stop()
    shutil.rmtree(daemon.state)  # the group knows the rule too
    daemon.start()
    readers.click(topics)
    daemon.client.refine(), daemon.settled()
    assert readers.stored_levels(daemon.client) == readers.plain_levels()
    with Reader(daemon.state) as state:
        assert state.model.weighting == "equal"

    daemon.stop()
    daemon.configure(events={"max_views": 32}, model={"weighting": "balanced"})
    daemon.start().settled()
    daemon.client.refine(), daemon.settled()
    scaled = scaled_levels(readers.counts).tolist()
    assert readers.stored_levels(daemon.client) == scaled != readers.plain_levels()
    with Reader(daemon.state) as state:
        assert state.model.weighting == "balanced"
    assert_guarantee(topics, daemon.client, readers.ids)


def test_a_new_group_scales_clicks_and_balances_topics(daemons, kafka_address):
    topics, readers = Topics(kafka_address), Readers(400)
    daemon = daemons(**with_clicks(topics)).start()
    readers.click(topics)
    daemon.client.refine(), daemon.settled()
    assert readers.stored_levels(daemon.client) == scaled_levels(readers.counts).tolist()
    with Reader(daemon.state) as state:
        assert state.model.weighting == "balanced"


def test_the_changelog_control_topic_and_forwarded_batches(daemons, topics):
    fixture = msgpack.unpackb(unzipped("1-topics.msgpack.gz"))
    producer = topics.producer()
    for role, records in fixture["topics"].items():
        name = f"{topics.memberships}.{role}"
        with closing(topics.admin()) as admin:
            admin.create(
                name, 1 if role == "control" else 4, RETAINED if role == "homes" else COMPACTED
            )
        for partition, key, value in records:
            producer.produce(name, value, key, partition)
    assert producer.flush(60) == 0

    replica = daemons(command="serve", **with_clicks(topics)).start()
    assert 350 <= replica.settled()["users"] < len(fixture["users"])  # the rest were forwarded
    worker = daemons(**with_clicks(topics)).start()
    worker.client.send([{"user": "u0", "levels": {}}])  # they are suppressed
    worker.settled()
    until(lambda: stored(replica) == fixture["users"])
    assert stored(worker) == fixture["users"]
    for daemon in (worker, replica):
        assert [s["name"] for s in daemon.client.segments()["segments"]] == fixture["names"]
        daemon.run("check")
    assert replica.client.refine() >= 1


def test_a_node_stops_when_its_group_moves_to_a_newer_format(daemons, kafka_address):
    topics = Topics(kafka_address)
    nodes = [daemons(topics).start(), daemons(topics, command="serve").start()]
    control, producer = f"{topics.memberships}.control", topics.producer()
    [key] = [m.key() for m in topics.read(control) if m.key().startswith(b"format#")]
    producer.produce(control, msgpack.packb(3), key)
    assert producer.flush(30) == 0
    for node in nodes:
        assert "Upgrade this node too" in node.exit_message()
