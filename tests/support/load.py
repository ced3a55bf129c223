"""A steady stream of updates and erasures into Kafka, with a record of what it must leave."""

import threading
import time
import zlib

import msgpack
import numpy as np

from cordstream.store import Reader
from tests.support.data import planted
from tests.support.kafka import assert_guarantee


class Load(threading.Thread):
    """Half the users go where Java would put them, and half where librdkafka would."""

    def __init__(self, topics, users=20_000, rate=2000, groups=5, partitions=4):
        super().__init__(daemon=True)
        self._topics, self._rate, self._partitions = topics, rate, partitions
        self.pool = planted(50_000, 10, groups)[0]
        self.users = [f"user-{n:07}" for n in range(users)]
        self.expected, self.sent = {}, 0
        self._stopping, self._rng = threading.Event(), np.random.default_rng(0)
        self._producer = topics.producer(
            **{"message.timeout.ms": 600_000, "queue.buffering.max.messages": 0}
        )

    def send(self, numbers, erasures=0.0):
        """Each user at most once, at a time later than any before."""
        time.sleep(0.002)
        rng, now_ms = self._rng, time.time_ns() // 10**6
        rows = self.pool[rng.integers(0, len(self.pool), len(numbers))].tolist()
        for n, row, draw in zip(numbers, rows, rng.random(len(numbers)).tolist(), strict=True):
            user, levels = self.users[n], None if draw < erasures else row
            self.expected[user] = levels
            partition = zlib.crc32(user.encode()) % self._partitions if n % 2 else -1
            value = levels and msgpack.packb({"levels": levels})
            self._producer.produce(self._topics.profiles, value, user, partition, timestamp=now_ms)
            self.sent += 1
        self._producer.poll(0)

    def fill(self):
        self.send(range(len(self.users)))
        assert self._producer.flush(120) == 0

    def run(self):
        due = time.monotonic()
        while not self._stopping.wait(max(0, (due := due + 0.05) - time.monotonic())):
            self.send(np.unique(self._rng.integers(0, len(self.users), self._rate // 20)), 0.05)

    def stop(self):
        self._stopping.set()
        self.join()
        assert self._producer.flush(120) == 0

    def verify(self, workers, reader=None, **options):
        """The whole guarantee, once the backlog has drained. `reader` answers for every user."""
        alive = {user: levels for user, levels in self.expected.items() if levels}
        for _ in range(2):  # the first round may forward records to a worker that had settled
            statuses = [worker.settled() for worker in workers]
        reader = reader or workers[0]
        reader.settled()
        assert sum(s["users"] for s in statuses) == len(alive)
        assert sum(s["summary"]["users"] for s in statuses) == len(alive)
        assert_guarantee(self._topics, reader.client, alive, **options)
        for daemon in {*workers, reader}:
            daemon.run("check")
        stored = {}
        for worker in workers:
            with Reader(worker.state) as state:
                for users in state.scan():
                    stored |= zip(users.ids.strings(), users.levels.tolist(), strict=True)
        assert stored == alive
        return len(alive)
