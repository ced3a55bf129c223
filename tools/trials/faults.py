"""Real faults under load, with each Kafka client. The guarantee is checked after each kind."""

import argparse
import random
import resource
import signal
import time
from contextlib import closing

import psutil
from kafka import KafkaAdminClient
from kafka.protocol.admin import AlterClientQuotasRequest as Request

from tests.support.daemons import Daemon, schema_section, until
from tests.support.kafka import CLIENTS, Topics
from tests.support.load import Load
from tools.trials import workshop

# Imported by the daemon's interpreter at start-up, to stretch each refinement.
_SLOW_REFINEMENT = """
import sys, time
if "run" in sys.orig_argv:
    from cordstream.model.refinement import Refinement
    run = Refinement.run
    Refinement.run = lambda self: time.sleep(15) or run(self)
"""


class Trial:
    def __init__(self, folder, broker, client):
        self.folder, self.broker, self.rng = folder, broker, random.Random(0)
        self.topics = Topics(broker.address, client)
        # A tiny tree and constant refinement, so that kills land in rebuilds and refinements.
        model = {"refine_every": "150ms", "segments": 7}
        sections = {"schema": schema_section(10), "summary": {"max_entries": 256}, "model": model}
        self.daemon = Daemon(folder, kafka=self.topics.section, **sections).start()
        self.load = Load(self.topics)
        self.load.fill()
        self.daemon.client.refine()
        self.daemon.client.send([{"user": "witness", "levels": [1] * 10}])
        self.load.expected["witness"] = [1] * 10

    def strike(self, fault, *arguments):
        expected, self.load = self.load.expected, Load(self.topics, groups=self.rng.randint(4, 9))
        self.load.expected = expected
        self.load.start()
        time.sleep(0.5)
        outcome = fault(*arguments)
        self.load.stop()
        self.daemon.client.refine()
        self.daemon.run("admin", "pin")  # so that no new model comes between the two readings
        users = self.load.verify([self.daemon])
        self.daemon.run("admin", "unpin")
        return f"{outcome} | {self.load.sent:,} | {users:,}"

    def lookups_answer(self, ready):
        assert self.daemon.client.lookup("witness")["segments"]
        until(lambda: self.daemon.answers("/readyz") == ready, 90, 0.3)
        assert self.daemon.metric("ready") == ready
        assert self.daemon.client.lookup("witness")["segments"]

    def kills(self, count):
        refining = rebuilt = 0
        for _ in range(count):
            started = self.daemon.log.count("consuming")
            self.daemon.kill()
            self.daemon.start(wait=None)
            until(lambda n=started: self.daemon.log.count("consuming") > n, 90)
            time.sleep(self.rng.uniform(0, 1.2))
            if self.daemon.answers("/healthz"):
                refining += self.daemon.metric("refinement_duration_seconds_count") > 0
                rebuilt += self.daemon.metric("tree_rebuilds_total") > 0
        until(lambda: self.daemon.answers("/readyz"))
        return f"{count} SIGKILLs; {refining} or more after refining, {rebuilt} after rebuilding"

    def broker_down_at_start(self):
        self.daemon.kill(), self.broker.kill()
        self.daemon.start(wait="/healthz")
        return self._broker_returns(self.broker.start, "broker down at start")

    def broker_killed(self):
        self.broker.kill()
        return self._broker_returns(self.broker.start, "broker killed mid-publish, and restarted")

    def broker_frozen(self):
        self.broker.process.send_signal(signal.SIGSTOP)
        time.sleep(15)
        return self._broker_returns(
            lambda: self.broker.process.send_signal(signal.SIGCONT), "broker frozen for 15 s"
        )

    def _broker_returns(self, revive, name):
        self.lookups_answer(ready=False)
        assert self.daemon.metric("kafka_up") == 0
        healed = self.daemon.log.count("left open")
        revive()
        self.lookups_answer(ready=True)
        return name + "; it left a transaction hanging" * (
            self.daemon.log.count("left open") > healed
        )

    def slow_refinement(self):
        (self.folder / "sitecustomize.py").write_text(_SLOW_REFINEMENT)
        self.daemon.stop()
        self.daemon.start(env={"PYTHONPATH": str(self.folder)})
        joins, before = (
            self.daemon.log.count("consuming"),
            self.daemon.metric('records_total{outcome="accepted"}'),
        )
        until(lambda: self.daemon.metric("refinement_duration_seconds_sum") >= 15, 60, 1)
        assert self.daemon.metric('records_total{outcome="accepted"}') > before + 10_000
        assert self.daemon.log.count("consuming") == joins
        self.daemon.kill()
        self.daemon.start()
        return "a 15 s refinement, with a 6 s session timeout"

    def aborted_transactions(self):
        producer = self.topics.producer(**{"transactional.id": self.topics.profiles})
        producer.init_transactions(30)
        for _ in range(20):
            producer.begin_transaction()
            for user in ("ghost", "witness"):
                producer.produce(self.topics.profiles, b'{"levels": {}}', user)
            producer.flush(30)
            producer.abort_transaction(30)
        return "20 aborted transactions on the input"

    def full_disk(self):
        """A limit on file size fails the writes as a full disk would, and needs no mount."""
        process, limit = psutil.Process(self.daemon.process.pid), resource.RLIMIT_FSIZE
        process.rlimit(limit, (len(self.daemon.log) + 20_000, resource.RLIM_INFINITY))
        self.lookups_answer(ready=False)
        assert self.daemon.metric('faults_total{part="disk"}') > 0
        process.rlimit(limit, (resource.RLIM_INFINITY,) * 2)
        self.lookups_answer(ready=True)
        return "no room on the disk, then room again"

    def quota(self):
        """The broker holds a client's connection back for as long as it has overdrawn."""

        def limit(rate):
            entity = Request.EntryData.EntityData(entity_type="client-id", entity_name="cordstream")
            op = Request.EntryData.OpData(key="producer_byte_rate", value=rate, remove=not rate)
            request = Request(entries=[Request.EntryData(entity=[entity], ops=[op])])
            admin._manager.run(send, request)

        async def send(request):
            assert not (await admin._manager.send(request)).entries[0].error_code

        with closing(KafkaAdminClient(bootstrap_servers=self.broker.address)) as admin:
            limit(30_000.0)
            (
                self.daemon.kill(),
                time.sleep(15),
                self.daemon.start(wait="/healthz"),
            )  # for a large step
            published = self.daemon.metric("memberships_published_total")
            until(
                lambda: self.daemon.metric("memberships_published_total") > published + 20_000,
                300,
                1,
            )
            limit(0.0)
        return "a backlog under a quota of 30 kB/s"

    def dead_children(self):
        for _ in range(5):
            deaths = self.daemon.log.count("an HTTP process died")
            children = psutil.Process(self.daemon.process.pid).children(recursive=True)
            max(children, key=lambda child: child.pid).kill()
            until(lambda n=deaths: self.daemon.log.count("an HTTP process died") > n)
            until(lambda: self.daemon.answers("/readyz"))
        return "5 HTTP processes killed"


def main():
    parser = argparse.ArgumentParser(prog="tools/trial faults", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    options = parser.parse_args()
    print("| Client | Fault | Records sent | Users verified |\n|---|---|---|---|")
    for client in options.client or CLIENTS:
        with workshop() as (folder, broker):
            trial = Trial(folder / "daemon", broker, client)
            faults = [
                *(
                    trial.full_disk,
                    trial.broker_down_at_start,
                    trial.broker_killed,
                    trial.broker_frozen,
                ),
                *(trial.slow_refinement, trial.aborted_transactions, trial.dead_children),
                trial.quota,
                lambda trial=trial: trial.kills(options.kills),
            ]
            with trial.daemon:
                try:
                    for fault in faults:
                        print(f"| {client} | {trial.strike(fault)} |", flush=True)
                except Exception as error:
                    error.add_note(trial.daemon.log[-6000:])
                    raise


if __name__ == "__main__":
    main()
