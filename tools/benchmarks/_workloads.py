"""Generated users for the benchmarks that run the daemon."""

import multiprocessing
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack
from functools import cache
from itertools import batched, cycle, islice, repeat
from pathlib import Path

import msgpack
import msgspec
import numpy as np
import pandas as pd

from cordstream import Cord
from tests.support.daemons import Daemon
from tests.support.data import ROOT, msnbc

PEERS = Path(__file__).parent / "_peers"
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def ids_of(numbers):
    """An id of 36 random-looking characters for each number, as bytes."""
    text = np.full((len(numbers), 36), ord("-"), np.uint8)
    digits = np.setdiff1d(np.arange(36), [8, 13, 18, 23])
    for half, multiplier in enumerate((0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93)):
        word = (np.asarray(numbers, np.uint64) + np.uint64(1)) * np.uint64(multiplier)
        nibbles = word[:, None] >> np.arange(60, -4, -4, dtype=np.uint64) & np.uint64(15)
        text[:, digits[16 * half : 16 * half + 16]] = _HEX[nibbles]
    return text.view("S36").ravel().tolist()


def half_updates(known, count, seed=0):
    """User numbers: every other one is new, and the rest are drawn from all that came before."""
    newest = known + np.arange(count) // 2
    return np.where(
        np.arange(count) % 2, np.random.default_rng(seed).integers(0, newest + 1), newest
    )


def sparse(users, topics, seed=1):
    """Most topics untouched, some far more popular than others."""
    rng = np.random.default_rng(seed)
    tastes = rng.dirichlet(3 / np.arange(1, topics + 1), 20)
    views = rng.poisson(rng.gamma(1.2, 5, (users, 1)) * tastes[rng.integers(0, 20, users)])
    return np.digitize(views, [1, 2, 4, 8]).astype(np.uint8)


def page_views(numbers, topics=17):
    """A device's id and a Segment page view, for each reader's number. One in five is logged in.

    Each carries the reader's consent.
    """
    start_ms = time.time_ns() // 10**6 - len(numbers)
    for n, (number, device) in enumerate(zip(numbers.tolist(), ids_of(numbers), strict=True)):
        event = {
            "type": "page",
            "messageId": f"{start_ms}-{n}",
            "anonymousId": device.decode(),
            "userId": None if number % 5 else f"login-{number}",
            "timestamp": start_ms + n,
            "context": {"consent": {"categoryPreferences": {"Advertising": True}}},
            "properties": {"url": f"https://a.example/x{(number + n % 3) % topics}/{n % 5000}"},
        }
        yield device, msgspec.json.encode(event)


def send_views(topics, topic, numbers):
    producer = topics.producer(**{"compression.type": "lz4", "queue.buffering.max.messages": 0})
    for part in batched(page_views(numbers), 200_000, strict=False):
        for device, view in part:
            producer.produce(topic, view, device)
        producer.flush()


class Feed:
    """Sends profiles drawn from `levels`, stamped with the time of sending."""

    def __init__(self, topics, levels, **options):
        self._topic, self._rng = topics.profiles, np.random.default_rng(0)
        self._tails = [
            msgpack.packb("levels") + msgpack.packb(row) for row in levels[:200_000].tolist()
        ]
        defaults = {
            "compression.type": "lz4",
            "queue.buffering.max.messages": 0,
            "batch.num.messages": 2000,
        }
        self.producer = topics.producer(**defaults | options)

    def send(self, numbers, flush=True):
        for start in range(0, len(numbers), 20_000):
            keys = ids_of(numbers[start : start + 20_000])
            head = b"\x83\xa2ts" + msgpack.packb(time.time_ns() // 10**6) + b"\xa4user\xd9\x24"
            for key, tail in zip(
                keys, self._rng.integers(len(self._tails), size=len(keys)).tolist(), strict=True
            ):
                self.producer.produce(self._topic, head + key + self._tails[tail], key)
            while len(self.producer) > 200_000:
                self.producer.poll(0.01)
        self.producer.flush() if flush else self.producer.poll(0)


def steady_load(topics, per_second, users, erasures=False):
    """Updates from another process, until the result is closed. It returns once they flow."""
    context = multiprocessing.get_context("spawn")
    flowing, stopping = context.Event(), context.Event()
    process = context.Process(
        target=_send_steadily, args=(topics, per_second, users, erasures, flowing, stopping)
    )
    process.start()
    assert flowing.wait(60)
    (stack := ExitStack()).callback(lambda: (stopping.set(), process.join()))
    return stack


def _send_steadily(topics, per_second, users, erasures, flowing, stopping):
    """The messages are made beforehand, since the sender shares the daemon's cores."""
    if topic := topics.section.get("events"):
        numbers = np.random.default_rng(1).integers(0, users, 35 * per_second)
        keys, values = zip(*page_views(numbers), strict=True)
    else:
        keys = ids_of(np.random.default_rng(0).permutation(users))
        values = [msgpack.packb({"levels": row}) for row in msnbc()[:200_003].tolist()]
    if erasures:
        values[::10_000] = [None] * len(values[::10_000])
    producer = Feed(topics, msnbc()[:1], **{"linger.ms": 100}).producer
    sent = map(producer.produce, repeat(topic or topics.profiles), cycle(values), cycle(keys))
    due = time.monotonic()
    flowing.set()
    while not stopping.wait(max(0, (due := due + 0.01) - time.monotonic())):
        deque(islice(sent, per_second // 100), maxlen=0)
        producer.flush()


def write_csv(path, levels):
    frame = pd.DataFrame(levels).add_prefix("x")
    frame.insert(0, "user", np.array(ids_of(np.arange(len(levels)))).astype(str))
    frame.to_csv(path, index=False)


def schema_for(levels):
    return {"levels": [0, 1, 2, 3, 4], "topics": [f"x{t}" for t in range(levels.shape[1])]}


@cache
def _msnbc_model():
    return Cord(12, levels=5, random_state=0).fit(msnbc())


def seeded_daemon(folder, topics, levels, **sections):
    """A daemon on its default config, which starts with a model and so publishes at once."""
    model = _msnbc_model() if levels is msnbc() else Cord(12, levels=5, random_state=0).fit(levels)
    sections = {
        "schema": schema_for(levels),
        "model": {"segments": 12, "refine_every": "60s"},
    } | sections
    daemon = Daemon(folder, kafka=topics.section, **sections)
    model.seed_state(daemon.state)
    return daemon


def peer_python(name, *packages):
    """The interpreter of a peer whose pins would not fit in our own environment."""
    folder = ROOT / ".venv" / "peers" / name
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin" / "python"
