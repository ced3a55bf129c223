"""What workers and replicas share: staying connected, passing writes on, and reporting lag."""

import uuid
from collections.abc import Callable
from typing import Any, Literal

from cordstream.daemon.cluster.control import Ask
from cordstream.daemon.cluster.follower import Follower
from cordstream.daemon.cluster.session import Session
from cordstream.daemon.housekeeper import Housekeeper, Job
from cordstream.daemon.link import Lag, Link
from cordstream.daemon.pipeline import Pipeline
from cordstream.logs import Throttled, log
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import RequestError
from cordstream.store.reshaping import is_blank
from cordstream.transports.kafka.interface import Clients, Offsets
from cordstream.transports.producer import profile_messages

_RETRY_S, _CONNECT_S = 1, 5
_PROBE_S, _VERIFY_S = 2, 30
_ANSWER_S = 120


class Member(Link):
    kafka: Literal["off", "up", "down"] = "down"
    waiting_for: str | None = "Kafka"

    def __init__(
        self, pipeline: Pipeline, housekeeper: Housekeeper, clients: Clients, reattach: bool = False
    ) -> None:
        super().__init__(pipeline, housekeeper)
        self._clients, self.reattach, self.clock = clients, reattach, pipeline.clock
        self._session: Session | None = None
        self.follower: Follower | None = None
        self.positions: Offsets = {}  # committed, of whatever this node consumes
        self._retry_at = self._probe_at = self._verify_at = self.clock.steady()
        self._warn = Throttled("Kafka is unavailable; retrying", per_minute=4)

    @property
    def session(self) -> Session:
        if self._session is None:
            raise RequestError(503, f"waiting for {self.waiting_for}")
        return self._session

    def start(self) -> None:
        # A power cut may then undo the last commits, which the changelog has.
        self.store.connection.execute("PRAGMA synchronous = NORMAL")
        if is_blank(self.store) and not self.store.notes.logs:
            with self.store.transaction():
                self.store.facts.served = []  # it cannot yet say of anyone that they are unknown

    def poll(self, timeout_s: float) -> bool | None:
        now = self.clock.steady()
        if self._session is None:
            if now < self._retry_at:
                return None
            founds = self.role == "worker"
            self._session = Session(self.pipeline, self._clients, founds, self.reattach)
            self.kafka, self._verify_at = "up", now + _VERIFY_S
            log.info("connected to Kafka", bootstrap=self._session.settings.bootstrap)
            self.connected()
        if now >= self._probe_at:  # a quiet consumer cannot tell that the brokers have gone
            self._probe_at = now + _PROBE_S
            self.probe()
        if now >= self._verify_at:
            self._verify_at = now + _VERIFY_S
            self._session.verify()
        return self.consume(self._session.follow(), timeout_s)

    def connected(self) -> None:
        raise NotImplementedError

    def consume(self, changed: list[str], timeout_s: float) -> bool:
        """`changed` are the control topic's new names."""
        raise NotImplementedError

    def probe(self) -> None:
        self.session.admin.latest([(self.session.names.control, 0)])

    def wait(self, done: Callable[[], bool], most_s: float) -> Job:
        deadline = self.clock.steady() + most_s
        while not done() and self.clock.steady() < deadline:
            yield

    def submit(self, batch: ProfileBatch) -> Job:
        yield from self.wait(lambda: self._session is not None, _CONNECT_S)
        self.session.post(profile_messages(self.session.settings, self.store.schema, batch))

    def ask_leader(self, action: str, arguments: dict[str, Any]) -> Job:
        session, ticket = self.session, uuid.uuid4().hex
        control, expires_ms = session.control, self.clock.now_ms() + 1000 * _ANSWER_S
        session.post(control.put(f"ask/{ticket}", Ask(action, arguments, expires_ms)))
        yield from self.wait(
            lambda: self._session is not session or bool(control.names(f"answer/{ticket}")),
            _ANSWER_S,
        )
        answer = control.get(f"answer/{ticket}", tuple[int, Any])
        self.session.post(control.delete(f"ask/{ticket}"), control.delete(f"answer/{ticket}"))
        status, result = answer or (504, "no leader answered; it may be changing")
        if status != 200:
            raise RequestError(status, result)
        return result

    def lag_probe(self) -> Callable[[], Lag]:
        session, positions = (
            self._session,
            self.follower.positions if self.follower else self.positions,
        )

        def probe() -> Lag:
            ends = session.admin.latest(positions) if session else {}
            return [(*at, max(end - positions[at], 0)) for at, end in sorted(ends.items())]

        return probe

    def fail(self, error: Exception) -> None:
        self._warn(cause=str(error))
        self.pipeline.metrics.faults.labels("kafka").inc()
        self.disconnect()
        self.kafka, self._retry_at = "down", self.clock.steady() + _RETRY_S

    def stop_following(self) -> None:
        if self.follower:
            self.follower.close()
        self.follower = None

    def disconnect(self) -> None:
        self.stop_following()
        if self._session:
            self._session.closing.close()
        self._session, self.positions, self.behind = None, {}, False

    def close(self) -> None:
        self.disconnect()


class Replica(Member):
    """Follows every home. Once caught up it stays ready: old answers serve ads better than none."""

    role = "replica"
    leads = publishes = False

    def connected(self) -> None:
        self.follower = Follower(self.pipeline, self.session, range(self.store.layout.homes))
        self.waiting_for = self.waiting_for and "the changelog"

    def consume(self, changed: list[str], timeout_s: float) -> bool:
        assert self.follower
        consumed = self.follower.poll(timeout_s)
        self.behind = self.follower.behind
        whole = len(self.store.facts.served) == self.store.layout.homes
        if not whole or not self.follower.remaining:
            self.waiting_for = None if whole else "the changelog"
        self.store.notes.sweep.shards_left = 0  # the workers' sweeps arrive through the log
        return consumed
