"""A member of the consumer group. It owns the homes that it is assigned; home 0 makes it leader.

Each assignment starts the same way: wait for the last owners' transactions to end, read the
changelogs to their ends, and only then consume.
"""

from contextlib import closing, suppress
from typing import Any

from cordstream.daemon.cluster.follower import Follower
from cordstream.daemon.cluster.member import Member
from cordstream.daemon.cluster.outlet import Outlet
from cordstream.daemon.cluster.tenure import Tenure
from cordstream.daemon.housekeeper import Job
from cordstream.logs import log
from cordstream.schema.batch import PROFILE, ProfileBatch
from cordstream.schema.errors import RequestError
from cordstream.transports.kafka.interface import (
    Assignment,
    KafkaError,
    Offsets,
    Partition,
    RefusedError,
    heartbeat_ms,
)
from cordstream.transports.kafka.topics import REATTACH

_POLL_RECORDS, _BEHIND_RECORDS = 30_000, 10_000
_READ_BACK_S = 2  # how long an HTTP write waits to be consumed
_READY_S = 30


class Worker(Member):
    _tenure: Tenure | None = None

    @property
    def publishes(self) -> bool:
        return self._tenure is not None

    @property
    def leads(self) -> bool:
        return self._tenure is not None and 0 in self._tenure.homes

    @property
    def tenure(self) -> Tenure:
        if self._tenure is None:
            raise RequestError(503, f"waiting for {self.waiting_for}")
        return self._tenure

    def start(self) -> None:
        super().start()
        self.pipeline.outlet = lambda step: self.tenure.outlet(step)
        with self.store.transaction():
            self.store.facts.lease_ms = 0

    def poll(self, timeout_s: float) -> bool | None:
        polled = super().poll(timeout_s)
        assert self.pipeline.config.kafka
        facts, lease_ms = self.store.facts, int(1000 * self.pipeline.config.kafka.session_timeout)
        if self._tenure:  # the group counts from our last heartbeat, which may be this old
            lease_ms -= heartbeat_ms(lease_ms)
        # With every home and no Kafka, there is nobody who could know of other users.
        alone = self.kafka == "down" and len(facts.served) == self.store.layout.homes
        if (self._tenure or alone) and (facts.lease_ms or 0) < self.clock.now_ms() + 0.8 * lease_ms:
            with self.store.transaction():
                facts.lease_ms = self.clock.now_ms() + lease_ms
        return polled

    def connected(self) -> None:
        session, member = self.session, self.store.notes.worker
        self.waiting_for = "the consumer group"
        self._producer = session.closing.enter_context(closing(session.clients.producer(member)))
        self._consumer = session.closing.enter_context(closing(session.clients.consumer(member)))
        self._consumer.join([*session.names.inputs, session.names.homes])

    def consume(self, changed: list[str], timeout_s: float) -> bool:
        polled = self._consumer.poll(_POLL_RECORDS, 0 if self.follower else timeout_s)
        if assignment := self._consumer.take_assignment():
            self._reassign(assignment)  # what was polled is not committed, so it is read again
        elif self.follower:
            self.follower.poll(timeout_s)
            if not self.follower.remaining:
                self._take_over()
            return True
        elif tenure := self._tenure:
            if (positions := self._consumer.positions()) != self.positions:
                step = tenure.intake.step(polled)
                step.offsets = positions
                self.pipeline.commit(step)
                self.positions = positions
            self.behind = sum(len(part.keys) for part in polled.values()) >= _BEHIND_RECORDS
            tenure.attend(changed)
        return bool(polled)

    def _reassign(self, assignment: Assignment) -> None:
        self._tenure, self.positions, self.waiting_for = None, {}, "the consumer group"
        self.stop_following()
        if not assignment.settled:
            return
        store, names = self.store, self.session.names
        self._homes = sorted(
            home
            for topic, home in assignment.partitions
            if topic == names.homes and home < store.layout.homes
        )
        self._token = self._consumer.group_token()
        self._starts = self._start_offsets(assignment.partitions)
        self._give_up((set(store.facts.served) | set(store.notes.logs)) - set(self._homes))
        self._seqs = {home: place.seq for home, place in store.notes.logs.items()}
        self.follower = Follower(self.pipeline, self.session, self._homes)
        self.waiting_for = "the changelog"

    def _start_offsets(self, partitions: list[Partition]) -> Offsets:
        """The group's offsets count only if a worker committed them along with this changelog."""
        admin, changelog = self.session.admin, self.store.notes.kafka["changelog"]
        committed = self._consumer.committed(partitions) if partitions else {}
        known = self.store.offsets() | {
            at: n for at, (n, note) in committed.items() if note == changelog
        }
        earliest, latest = admin.earliest(partitions), admin.latest(partitions, stable=False)
        starts = {at: known.get(at, earliest[at]) for at in partitions}
        for at, start in starts.items():
            if earliest[at] <= start <= latest[at]:
                continue
            if not self.reattach:
                raise RefusedError(
                    f"{at[0]}, partition {at[1]} was read up to offset {start}, but Kafka now "
                    f"holds {earliest[at]} to {latest[at]}: records aged out unread, or were "
                    f"lost. {REATTACH}"
                )
            starts[at] = earliest[at]
        return starts

    def _give_up(self, homes: set[int]) -> None:
        store = self.store
        if homes and store.notes.unlogged:
            raise RefusedError(
                f"{store.folder} holds users that are not in Kafka yet, and other workers own "
                "their partitions. Stop those, `cordstream run` this one until its backlog is 0, "
                "and start them again"
            )
        if homes:
            with store.transaction():
                store.drop_homes(homes)
                store.notes.logs = {
                    h: place for h, place in store.notes.logs.items() if h not in homes
                }

    def _take_over(self) -> None:
        store, session = self.store, self.session
        self.stop_following()
        places = store.notes.logs
        if not self.reattach and not all(place.whole for place in places.values()):
            raise RefusedError(f"{session.names.changelog} has lost records. {REATTACH}")
        session.control.catch_up()
        session.follow()
        with store.transaction():
            for place in places.values() if self.reattach else ():
                place.whole = True
                place.demand_copy()
            store.facts.served = self._homes
            if store.notes.unlogged or self._seqs != {h: place.seq for h, place in places.items()}:
                store.start_sweep(everyone=store.notes.unlogged)
        outlet = Outlet(self.pipeline, session, self._producer, self._token, self._starts)
        self._consumer.read_from(self._starts)
        self._tenure = Tenure(self, outlet, self._homes)
        self.positions, self.waiting_for, self.reattach = dict(self._starts), None, False
        self._tenure.begin()
        log.info(
            "consuming", homes=self._homes, leader=self.leads, users=store.users + store.unfolded()
        )

    def probe(self) -> None:
        super().probe()
        if tenure := self._tenure:
            logs = [(self.session.names.changelog, home) for home in tenure.homes]
            tenure.outlet.log_ends = self.session.admin.latest(logs)

    def submit(self, batch: ProfileBatch) -> Job:
        yield from super().submit(batch)
        if tenure := self._tenure:
            # An erasure takes effect at once, however long the queue before its tombstone is.
            users = self.store.layout.users(batch[batch.kinds != PROFILE], self.clock.now_ms())
            if own := users[tenure.intake.owns(users)]:
                step = self.pipeline.prepare(own)
                step.outcomes.clear()  # it is counted when it is consumed
                self.pipeline.commit(step)
            yield from self.drained(_READ_BACK_S)

    def drained(self, most_s: float) -> Job:
        """Wait until all that is now in this worker's partitions has been consumed."""
        ends = self.session.admin.latest(self.positions)
        yield from self.wait(
            lambda: all(self.positions.get(at, n) >= n for at, n in ends.items()), most_s
        )

    def gather(self, forced: bool) -> Job:
        return self.tenure.gather(forced)

    def ask_leader(self, action: str, arguments: dict[str, Any]) -> Job:
        yield from self.wait(lambda: self._tenure is not None, _READY_S)
        job = (
            self.govern(action, arguments) if self.leads else super().ask_leader(action, arguments)
        )
        return (yield from self.during_tenure(job, self.tenure))

    def during_tenure(self, job: Job, tenure: Tenure) -> Job:
        """Run a job for as long as an assignment lasts."""
        with closing(job):
            while self._tenure is tenure:
                try:
                    next(job)
                except StopIteration as end:
                    return end.value
                yield
        raise RequestError(503, "the workers rebalanced; try again")

    def disconnect(self) -> None:
        self._tenure, self.waiting_for = None, "Kafka"
        super().disconnect()

    def close(self) -> None:
        connected = self.kafka == "up"
        self.disconnect()
        if connected:  # a static member does not leave by closing
            with suppress(KafkaError), closing(self._clients.admin()) as admin:
                admin.leave(self.store.notes.worker)
