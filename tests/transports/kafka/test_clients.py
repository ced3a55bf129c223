"""One conformance suite over both clients, against real brokers."""

from contextlib import ExitStack, closing
from itertools import product

import pytest

from cordstream.config.sections import KafkaSettings
from cordstream.transports.kafka.clients import KafkaClients
from cordstream.transports.kafka.interface import KafkaError, Outgoing
from tests.conftest import start_broker
from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import CLIENTS, Topics, assert_guarantee
from tools.broker.broker import OLDEST


@pytest.fixture(scope="module")
def oldest_address(tmp_path_factory):
    strict = {"log.message.timestamp.after.max.ms": 3_600_000}  # the default from Kafka 4.0
    broker = start_broker(tmp_path_factory.mktemp("oldest"), version=OLDEST, extra=strict)
    yield broker.address
    broker.kill()


@pytest.fixture(params=product(CLIENTS, ["kafka_address", "oldest_address"]), ids="-".join)
def topics(request):
    """Each client, on the newest broker and on the oldest that is supported."""
    client, broker = request.param
    return Topics(request.getfixturevalue(broker), client)


def test_a_daemon_keeps_the_guarantee_across_a_crash(daemons, topics):
    daemon, levels = daemons(topics).start(), planted(400, 10, 3)[0]
    topics.send(profiles(levels[:200]))
    daemon.client.refine()
    daemon.kill()
    topics.send(profiles(levels[200:], start=200))
    daemon.start().settled()
    assert_guarantee(topics, daemon.client, [f"u{n}" for n in range(400)])


@pytest.fixture
def kit(topics):
    topics.create_input(2)
    section = {key: value for key, value in topics.section.items() if key != "session_timeout"}
    clients = KafkaClients(KafkaSettings(**section))
    with ExitStack() as stack:
        yield (
            topics.profiles,
            lambda kind, *member: stack.enter_context(closing(getattr(clients, kind)(*member))),
        )


def read(consumer, topic, count):
    rows = []

    def enough():
        if records := consumer.poll(100, 0.1).get(topic):
            columns = records.keys, records.values, records.timestamps.tolist()
            rows.extend(
                (*row, records.origin(i)) for i, row in enumerate(zip(*columns, strict=True))
            )
        return len(rows) >= count

    until(enough, every=0)
    return rows


def joined(consumer, *others):
    def assignment():
        for member in (consumer, *others):
            member.poll(1, 0.05)
        return (found := consumer.take_rebalance()) and found.settled and found

    return until(assignment, every=0).partitions


def test_records_make_the_round_trip(kit):
    topic, make = kit
    producer, consumer = make("producer"), make("consumer")
    producer.send(Outgoing(topic, [b"k", None, b"gone"], [b"", b"v", None], 1, [("h", b"1")], 1234))
    producer.send(Outgoing(topic, [b"wu"], [b"by murmur2"]))
    producer.finish()
    consumer.read_from({(topic, 0): 0, (topic, 1): 1})
    rows = sorted(read(consumer, topic, 3), key=lambda row: row[3][:2])
    assert [row[:2] for row in rows] == [(b"wu", b"by murmur2"), (None, b"v"), (b"gone", None)]
    assert rows[2][2:] == (1234, (1, 2, [("h", b"1")]))
    assert consumer.positions() == {(topic, 0): 1, (topic, 1): 3}


def test_an_offset_out_of_range_or_a_failed_delivery_raises(kit):
    topic, make = kit
    (consumer := make("consumer")).read_from({(topic, 0): 99})
    with pytest.raises(KafkaError):
        read(consumer, topic, 1)
    (producer := make("producer")).send(Outgoing(topic, [b"k"], [b"v"], 0, timestamp=2**60))
    with pytest.raises(KafkaError):
        producer.finish()


def test_a_transaction_commits_offsets_and_an_old_generation_is_fenced(kit):
    topic, make = kit
    first, producer = make("consumer", "a"), make("producer", "a")
    first.join([topic])
    partitions = joined(first)
    assert first.committed(partitions) == {}
    token = first.group_token()
    producer.begin({(topic, 0): 0}, {topic: "note"}, token)
    producer.send(Outgoing(topic, [b"k"], [b"v"], 0))
    producer.finish()
    assert first.committed(partitions) == {(topic, 0): (0, "note")}
    assert first.poll(10, 0.3) == {}
    first.read_from(dict.fromkeys(partitions, 0))
    assert len(read(first, topic, 1)) == 1

    (second := make("consumer", "b")).join([topic])
    assert len(joined(second, first)) == 1
    with pytest.raises(KafkaError):
        producer.begin({(topic, 0): 1}, {topic: "note"}, token)
