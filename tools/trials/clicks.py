"""Real faults while clicks and erasures flow through three workers, with each Kafka client."""

import argparse
import json
import random
import shutil
import signal
import threading
import time
from contextlib import ExitStack, closing

from kafka import KafkaAdminClient

from cordstream.clock import wall_ms
from tests.cluster.test_formats import stored
from tests.cluster.test_workers import share
from tests.support.daemons import Daemon, until
from tests.support.data import scaled_levels
from tests.support.kafka import CLIENTS, Topics, assert_guarantee
from tests.support.readers import Readers, with_clicks
from tools.trials import workshop

_READERS, _VISITS_PER_TICK, _TICK_S = 10_000, 8, 0.05


class Clicking(threading.Thread):
    """No click has an id, so any that is read twice shows. Half of the clocks are 20 s fast."""

    def __init__(self, topics):
        super().__init__(daemon=True)
        self.readers, self._topic = Readers(_READERS), topics.section["events"]
        self._producer = topics.producer(**{"message.timeout.ms": 600_000})
        self._rng, self._history, self.sent, self.erased = random.Random(0), {}, 0, 0
        self.flowing, self._lock = threading.Event(), threading.Lock()

    def run(self):
        while self.flowing.wait():
            with self._lock:
                for n in self._rng.sample(range(_READERS), _VISITS_PER_TICK):
                    self._erase(n) if self._rng.random() < 0.05 else self._visit(n)
            self._producer.poll(0)
            time.sleep(_TICK_S)

    def _send(self, n, value, **options):
        self._producer.produce(self._topic, value, self.readers.ids[n], n % 4, **options)
        self.sent += 1

    def _visit(self, n):
        ts = wall_ms() + 20_000 * (n % 2)
        for event in self.readers.visit([n]):
            value = json.dumps(event | {"ts": ts})
            self._history.setdefault(n, []).append(value)
            self._send(n, value)

    def _erase(self, n):
        """With a tombstone stamped 5 s early, and then a replay of the last clicks it erased."""
        self._send(n, None, timestamp=wall_ms() - 5000)
        for value in self._history.pop(n, [])[-3:]:
            self._send(n, value)
        self.readers.counts[n], self.erased = 0, self.erased + 1

    def pause(self):
        """Returns what must be stored."""
        self.flowing.clear()
        time.sleep(2 * _TICK_S)
        with self._lock:
            assert self._producer.flush(120) == 0
            levels = scaled_levels(self.readers.counts).tolist()
        return {user: row for user, row in zip(self.readers.ids, levels, strict=True) if any(row)}


class Trial:
    def __init__(self, stack, folder, broker, client):
        self.broker, self.rng, self.topics = (
            broker,
            random.Random(0),
            Topics(broker.address, client),
        )
        sections = with_clicks(self.topics) | {"model": {"refine_every": "1s", "segments": 4}}
        sections["events"]["id"] = ""
        self.workers = [stack.enter_context(Daemon(folder / name, **sections)) for name in "abc"]
        self.replica = stack.enter_context(Daemon(folder / "replica", "serve", **sections))
        for daemon in (*self.workers, self.replica):
            daemon.start(wait="/healthz")
        share(self.workers)
        self.load = Clicking(self.topics)
        self.load.start()

    def strike(self, fault):
        before = self.load.sent, self.load.erased
        self.load.flowing.set()
        time.sleep(2)
        name = fault()
        expected = self.load.pause()
        share(self.workers)
        self.replica.client.refine(), self.replica.run("admin", "pin")
        [daemon.settled(300) for daemon in (*self.workers * 2, self.replica)]
        held = {user: row for worker in self.workers for user, row in stored(worker).items()}
        assert held == stored(self.replica) == expected
        assert_guarantee(self.topics, self.replica.client, expected)
        [daemon.run("check") for daemon in (*self.workers, self.replica)]
        self.replica.run("admin", "unpin")
        sent, erased = self.load.sent - before[0], self.load.erased - before[1]
        return f"{name} | {sent:,} | {erased:,} | {len(expected):,}"

    def kills(self, count):
        for n in range(count):
            (worker := self.rng.choice(self.workers)).kill()
            if n % 4 == 3:
                shutil.rmtree(worker.state)
            worker.start(wait="/healthz")
            time.sleep(self.rng.uniform(0, 3))
        return f"{count} SIGKILLs, every fourth with a wiped disk"

    def frozen_worker(self):
        self.workers[0].process.send_signal(signal.SIGSTOP)
        share(self.workers[1:])
        self.workers[0].process.send_signal(signal.SIGCONT)
        return "a worker frozen past its session timeout"

    def broker_killed(self):
        self.broker.kill(), self.broker.start()
        return "the broker killed, and restarted"

    def everything_lost(self):
        group = self.topics.section["group"]
        for worker in self.workers:
            worker.kill(), shutil.rmtree(worker.state)
        with closing(KafkaAdminClient(bootstrap_servers=self.broker.address)) as admin:
            until(
                lambda: admin.delete_groups([group]) and not admin.list_group_offsets(group)[group]
            )
        [worker.start(wait="/healthz") for worker in self.workers]
        return "every disk wiped, and the group's offsets deleted"


def main():
    parser = argparse.ArgumentParser(prog="tools/trial clicks", description=__doc__)
    parser.add_argument("--kills", type=int, default=40)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    options = parser.parse_args()
    print("| Client | Fault | Records sent | Erasures | Readers verified |\n|---|---|---|---|---|")
    for client in options.client or CLIENTS:
        with workshop() as (folder, broker), ExitStack() as stack:
            trial = Trial(stack, folder, broker, client)
            faults = [trial.frozen_worker, trial.broker_killed, trial.everything_lost]
            try:
                for fault in (*faults, lambda trial=trial: trial.kills(options.kills)):
                    print(f"| {client} | {trial.strike(fault)} |", flush=True)
            except Exception as error:
                error.add_note("\n".join(worker.log[-3000:] for worker in trial.workers))
                raise


if __name__ == "__main__":
    main()
