"""Writing to and reading from a real broker, with confluent-kafka directly."""

import json
import uuid
from contextlib import closing

import confluent_kafka
import msgpack
import pytest
from kafka import KafkaAdminClient

from cordstream.config.sections import KafkaSettings
from cordstream.transports.kafka.admin import Admin
from tests.support.daemons import until

CLIENTS = ("librdkafka", "kafka-python")
TOLERANCE = 0.02 + 1e-9
# For slow tests in which the client matters little.
second_client_is_long = pytest.mark.parametrize(
    "topics", ["librdkafka", pytest.param("kafka-python", marks=pytest.mark.long)], indirect=True
)


class Topics:
    """One deployment's own Kafka topics and group."""

    def __init__(self, address, client="librdkafka", **settings):
        name = uuid.uuid4().hex[:10]
        self.profiles, self.memberships = f"{name}-profiles", f"{name}-memberships"
        self.section = {
            "bootstrap": address,
            "client": client,
            "group": name,
            "profiles": self.profiles,
            "memberships": self.memberships,
            "session_timeout": "6s",
            **settings,
        }
        self._options = {"bootstrap.servers": address, "log_level": 0}

    def admin(self):
        return Admin(KafkaSettings(bootstrap=self.section["bootstrap"]))

    def create(self, name, partitions=4, **config):
        """Underscores in a setting's name stand for dots."""
        with closing(self.admin()) as admin:
            admin.create(name, partitions, {k.replace("_", "."): str(v) for k, v in config.items()})

    def create_input(self, partitions=4, **config):
        self.create(self.profiles, partitions, **config)

    def delete(self, *names):
        with closing(KafkaAdminClient(bootstrap_servers=self.section["bootstrap"])) as admin:
            admin.delete_topics(list(names))
            until(lambda: not set(names) & set(admin.list_topics()))

    def produce(self, topic, *records, **options):
        """Pairs of a key and a value. A dictionary is sent as JSON."""
        producer = self.producer()
        for key, value in records:
            value = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(topic, value, key, **options)
        assert producer.flush(60) == 0

    def producer(self, **options):
        defaults = {"partitioner": "murmur2_random", "enable.idempotence": True}
        return confluent_kafka.Producer(self._options | defaults | options)

    def send(self, messages, **options):
        """Profiles as dictionaries, or (key, value) pairs of bytes."""
        producer = self.producer(**{"queue.buffering.max.messages": 0} | options)
        for message in messages:
            if isinstance(message, dict):
                message = message["user"].encode(), msgpack.packb(message)
            producer.produce(self.profiles, message[1], message[0])
        assert producer.flush(60) == 0

    def read(self, topic, isolation="read_committed"):
        options = {"group.id": "reader", "enable.partition.eof": True, "isolation.level": isolation}
        consumer = confluent_kafka.Consumer(self._options | options | {"fetch.queue.backoff.ms": 5})
        left = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        start = confluent_kafka.OFFSET_BEGINNING
        consumer.assign([confluent_kafka.TopicPartition(topic, p, start) for p in left])
        while left:
            for message in consumer.consume(20_000, 0.05):
                if message.error():
                    assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
                    left.discard(message.partition())
                else:
                    yield message
        consumer.close()

    def last_values(self, topic=None, **options):
        """What compaction would leave."""
        last = {
            m.key().decode(): m.value() for m in self.read(topic or self.memberships, **options)
        }
        return {
            key: json.loads(value) if value.startswith(b"{") else msgpack.unpackb(value)
            for key, value in last.items()
            if value is not None
        }


def agree(published, served):
    """Whether two memberships are the same, within the republish tolerance."""
    if served is None or any(published.get(k) != served.get(k) for k in ("core", "audiences")):
        return False
    ours, theirs = published["segments"], served["segments"]
    return [s["id"] for s in ours] == [s["id"] for s in theirs] and all(
        abs(a["weight"] - b["weight"]) <= TOLERANCE for a, b in zip(ours, theirs, strict=True)
    )


def assert_guarantee(topics, client, expected, **options):
    """The memberships topic holds exactly the `expected` users, each as HTTP answers."""
    published = topics.last_values(**options)
    assert published.keys() == set(expected), (len(published), len(expected))
    served = client.lookup_many(published)
    wrong = [pair for pair in zip(published.values(), served, strict=True) if not agree(*pair)]
    assert not wrong, (len(wrong), wrong[:3])
    return published
