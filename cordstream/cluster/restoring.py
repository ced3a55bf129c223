"""A worker's phase between being given homes and consuming for them.

It waits for the last owners' transactions to end, and reads the homes' changelogs to their ends.
"""

from cordstream.cluster.assignment import Assignment
from cordstream.cluster.follower import Follower
from cordstream.cluster.group import GroupMember
from cordstream.cluster.publisher import Publisher
from cordstream.node.role import RoleContext
from cordstream.transports.kafka.interface import Offsets, Partition, RefusedError
from cordstream.transports.kafka.topics import REATTACH


class Restoring:
    waiting_for = "the changelog"

    def __init__(
        self, context: RoleContext, member: GroupMember, partitions: list[Partition], reattach: bool
    ) -> None:
        self._context, self.member, self._reattach = context, member, reattach
        self._store = store = context.pipeline.store
        self._homes = sorted(
            home
            for topic, home in partitions
            if topic == member.connection.names.homes and home < store.layout.homes
        )
        self._token = member.consumer.group_token()
        self._starts = member.start_offsets(partitions, reattach)
        self._give_up({*store.serving.served, *store.progress.logs} - set(self._homes))
        self._held_before = self._last_batches()
        self.follower = Follower(context.pipeline, member.connection, self._homes)

    @property
    def positions(self) -> Offsets:
        return self.follower.positions

    def close(self) -> None:
        self.follower.close()

    def finish(self) -> Assignment:
        """Call this once the follower has nothing left to read."""
        store, connection = self._store, self.member.connection
        progress = store.progress
        if not self._reattach and not all(log.whole for log in progress.logs.values()):
            raise RefusedError(f"{connection.names.changelog} has lost records. {REATTACH}")
        connection.control.catch_up()
        connection.shared.follow()
        with store.transaction():
            if self._reattach:
                progress.accept_lost_batches()
            store.serving.serve(self._homes)
            if progress.unlogged or self._held_before != self._last_batches():
                store.start_sweep(everyone=progress.unlogged)
        publisher = Publisher(
            self._context.pipeline, connection, self.member.producer, self._token, self._starts
        )
        self.member.consumer.read_from(self._starts)
        return Assignment(self._context, self.member, self._homes, publisher)

    def _last_batches(self) -> dict[int, int]:
        return {home: log.seq for home, log in self._store.progress.logs.items()}

    def _give_up(self, homes: set[int]) -> None:
        store = self._store
        if homes and store.progress.unlogged:
            raise RefusedError(
                f"{store.folder} holds users that are not in Kafka yet, and other workers own "
                "their partitions. Stop those, `cordstream run` this one until its backlog is 0, "
                "and start them again"
            )
        if homes:
            with store.transaction():
                store.drop_homes(homes)
                store.progress.forget_logs(homes)
