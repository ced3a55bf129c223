"""A made-up site whose readers click, for tests that must know every reader's counts."""

import json
import zlib

import numpy as np

from tests.support.daemons import schema_section
from tests.support.data import LEVELS

TOPICS = 10


def with_clicks(topics):
    """The config sections of a daemon that counts the clicks which `Readers` sends."""
    topics.section["events"] = f"{topics.profiles}-clicks"
    events = {"id": "id", "user": "user", "url": "url"}
    return {"schema": schema_section(TOPICS), "kafka": topics.section, "events": events}


class Readers:
    """Four tastes. Every tenth reader is heavy."""

    def __init__(self, count, seed=0):
        self.ids, self._rng = [f"reader-{n}" for n in range(count)], np.random.default_rng(seed)
        self.counts = np.zeros((count, TOPICS), int)

    def visit(self, numbers=None):
        """The events of one visit each."""
        events = []
        for n in range(len(self.ids)) if numbers is None else numbers:
            user, taste = self.ids[n], np.where(np.arange(TOPICS) // 2 == n % 4, 0.42, 0.02)
            for topic in self._rng.choice(TOPICS, 6 if n % 10 else 70, p=taste):
                self.counts[n, topic] += 1
                event = {"user": user, "id": f"e{self.counts[n].sum()}", "url": f"/t{topic}/a"}
                events.append(event)
        return events

    def click(self, topics, numbers=None, partition=None):
        """By default CRC32 chooses the partition, so several workers forward most clicks."""
        producer = topics.producer()
        for event in self.visit(numbers):
            at = zlib.crc32(event["user"].encode()) % 4 if partition is None else partition
            producer.produce(topics.section["events"], json.dumps(event), partition=at)
        assert producer.flush(60) == 0

    def plain_levels(self):
        return np.digitize(self.counts, [1, 2, 4, 8]).tolist()

    def stored_levels(self, client):
        profiles = (client.lookup(user, explain=True)["explain"]["profile"] for user in self.ids)
        return [[LEVELS.index(level) for level in profile.values()] for profile in profiles]
