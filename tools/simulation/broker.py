"""Kafka as a few lists: transactions, compaction, and a group that fences old generations."""

import uuid
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from kafka.partitioner.default import murmur2

from cordstream.transports.kafka.interface import (
    KafkaError,
    Origin,
    Rebalance,
    Records,
    TopicState,
)

_RIGHTS = ("READ", "WRITE", "DESCRIBE_CONFIGS")


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int


class Broker:
    """Also the admin client, and the maker of the other two."""

    def __init__(self, clock, faults, rng):
        self.clock, self.faults, self.rng = clock, faults, rng
        self.topics, self.logs, self.ends, self.offsets = {}, {}, {}, {}
        self.members, self.generation = {}, 0

    def append(self, topic, partition, key, value, timestamp=None):
        if partition is None:
            partition = (murmur2(key) & 0x7FFFFFFF) % self.topics[topic].partitions
        at = (topic, partition)
        self.logs[at].append(Record(self.ends[at], key, value, timestamp or self.clock.now_ms()))
        self.ends[at] += 1

    def compact(self):
        for at, log in self.logs.items():
            if self.topics[at[0]].config.get("cleanup.policy") == "compact":
                last = {record.key: record for record in log}
                log[:] = sorted(record for record in last.values() if record.value is not None)

    def rebalance(self):
        self.generation += 1
        for consumer in self.members.values():
            consumer.joined = False

    def assignment(self, member, topics):
        given = []
        for topic in topics:
            readers = sorted(name for name, one in self.members.items() if topic in one.topics)
            count = self.topics[topic].partitions
            given += [
                (topic, p) for p in range(count) if readers[p * len(readers) // count] == member
            ]
        return given

    def is_consumed(self, topics):
        ends = {at: end for at, end in self.ends.items() if at[0] in topics and end}
        return all(self.offsets.get(at, [0])[0] == end for at, end in ends.items())

    def leave(self, member):
        if self.members.pop(member, None):
            self.rebalance()

    def abort_hanging(self, topics):
        return 0

    def ids(self, topics):
        return "simulated", {name: self.topics[name].id for name in topics if name in self.topics}

    def group_topics(self):
        return {topic for topic, _ in self.offsets}

    def describe(self, topic):
        return self.topics.get(topic)

    def create(self, topic, partitions, config):
        self.topics[topic] = TopicState(uuid.uuid4().hex, partitions, config, _RIGHTS)
        for partition in range(partitions):
            self.logs[topic, partition], self.ends[topic, partition] = [], 0

    def earliest(self, partitions):
        return dict.fromkeys(partitions, 0)

    def latest(self, partitions, stable=True):
        return {at: self.ends[at] for at in partitions}

    def close(self):
        pass

    def admin(self):
        return self

    def consumer(self, member=None):
        return Consumer(self, member)

    def producer(self, member=None, most_bytes=None):
        return Producer(self)


class Consumer:
    def __init__(self, broker, member):
        self._broker, self._member = broker, member
        self._positions, self._assignment, self.joined = {}, None, True

    def join(self, topics):
        self.topics, self.joined = topics, False

    def _keep_up(self):
        """A member that was thrown out may read on for a while before it learns of that."""
        broker = self._broker
        if self._member not in broker.members and (not self.joined or broker.rng.random() < 0.4):
            broker.members[self._member] = self
            broker.rebalance()
        if not self.joined:
            if broker.members[self._member].topics != self.topics:
                broker.rebalance()
            broker.members[self._member], self.joined = self, True
            self._generation, self._positions = broker.generation, {}
            self._assignment = Rebalance(broker.assignment(self._member, self.topics), True)

    def take_rebalance(self):
        assignment, self._assignment = self._assignment, None
        return assignment

    def committed(self, partitions):
        return {at: self._broker.offsets[at] for at in partitions if at in self._broker.offsets}

    def read_from(self, offsets):
        self._positions = dict(offsets)

    def poll(self, most, timeout_s):
        broker, found = self._broker, {}
        broker.faults.point("kafka poll")
        if self._member:
            self._keep_up()
        for at, position in self._positions.items():
            log = broker.logs[at]
            start = bisect_left(log, position, key=lambda record: record.offset)
            taken = log[start : start + broker.rng.randint(1, 12)]
            caught_up = start + len(taken) == len(log)
            self._positions[at] = broker.ends[at] if caught_up else taken[-1].offset + 1
            found.setdefault(at[0], []).extend((at[1], record) for record in taken)
        return {topic: _records(rows) for topic, rows in found.items() if rows}

    def positions(self):
        return dict(self._positions)

    def group_token(self):
        return self._generation

    def close(self):
        pass


def _records(rows):
    _, keys, values, timestamps = zip(*(record for _, record in rows), strict=True)
    return Records(
        list(keys),
        list(values),
        np.array(timestamps),
        lambda i: Origin(rows[i][0], rows[i][1].offset, []),
    )


class Producer:
    def __init__(self, broker):
        self._broker, self._unsent, self._offsets = broker, [], {}

    def begin(self, offsets, notes, group_token):
        self._broker.faults.point("kafka begin")
        if offsets and group_token != self._broker.generation:
            self._broker.faults.struck["a replaced worker was fenced"] += 1
            raise KafkaError("illegal generation")
        self._offsets = {at: (offset, notes[at[0]]) for at, offset in offsets.items()}

    def send(self, outgoing):
        self._broker.faults.point("kafka send")
        self._unsent.append(outgoing)

    def finish(self):
        broker = self._broker
        broker.faults.point("kafka before commit")
        for topic, keys, values, partition, _, timestamp in self._unsent:
            for key, value in zip(keys, values, strict=True):
                broker.append(topic, partition, key, value, timestamp)
        broker.offsets |= self._offsets
        self._unsent, self._offsets = [], {}
        broker.faults.point("kafka after commit")

    def close(self):
        pass
