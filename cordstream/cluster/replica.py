"""The role of a read replica, which follows every home's changelog."""

from collections.abc import Callable

from cordstream.cluster.connector import Connector
from cordstream.cluster.follower import Follower
from cordstream.commands.definitions import Command
from cordstream.node.jobs import Job
from cordstream.node.role import Execute, Input, Leadership, Polled, RoleContext, Standing
from cordstream.transports.kafka.interface import Clients, KafkaError


class Replica:
    """Once it has caught up it stays ready, since old answers serve ads better than none."""

    commit = None
    leads = False

    def __init__(self, context: RoleContext, clients: Clients) -> None:
        self._pipeline, self._store = context.pipeline, context.pipeline.store
        self._connector = Connector(context.pipeline, clients, founds=False)
        self._follower: Follower | None = None  # while connected
        self._waiting_for: str | None = "Kafka"

    @property
    def standing(self) -> Standing:
        positions = self._follower.positions if self._follower else {}
        lag = self._connector.lag_behind(positions)
        return Standing("replica", self._connector.kafka, self._waiting_for, lag, positions)

    def poll(self, timeout_s: float, execute: Execute) -> Polled:
        store = self._store
        if self._follower is None:
            if not (connection := self._connector.connect()):
                return Polled()
            self._follower = Follower(self._pipeline, connection, range(store.layout.homes))
            self._waiting_for = self._waiting_for and "the changelog"
        self._connector.check(self._follower.connection)
        polled = self._follower.poll(timeout_s)
        if len(store.serving.served) < store.layout.homes:
            self._waiting_for = "the changelog"
        elif not self._follower.remaining:
            self._waiting_for = None
        store.progress.sweep.cancel()  # what the workers' sweeps change arrives through the log
        return polled

    def submit(self, batch: Input) -> Job:
        return self._connector.send_to_input(batch)

    def on_leader(self, command: Command, run: Callable[[Leadership], Job]) -> Job:
        return self._connector.send_to_leader(command)

    def fail(self, error: KafkaError) -> None:
        self._stop_following()
        self._connector.fail(error)

    def close(self) -> None:
        self._stop_following()
        self._connector.close()

    def _stop_following(self) -> None:
        follower, self._follower = self._follower, None
        if follower:
            follower.close()
