"""A worker's phase between being given homes and consuming for them.

It waits for the last owners' transactions to end, and reads the homes' changelogs to their ends.
"""

from cordstream.cluster.assignment import Assignment
from cordstream.cluster.bookmarks import Starts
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
        member.connection.verify()
        self._token = member.consumer.group_token()
        self._bookmarks = starts = Starts(
            member.connection, store, reattach, context.pipeline.clock.now_ms()
        )
        committed = member.consumer.committed(partitions) if partitions else {}
        self._starts, self._read_ms = starts.find(partitions, committed), starts.read_ms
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
            raise RefusedError(
                f"{connection.names.changelog} has lost records, or holds some of a renamed topic "
                f"whose `was` this config lacks. {REATTACH}"
            )
        connection.control.catch_up()
        connection.shared.follow()
        with store.transaction():
            if self._reattach:
                progress.accept_lost_batches()
            store.serving.serve(self._homes)
            if self._held_before != self._last_batches():
                store.start_sweep()
            if progress.unlogged:  # the changelog may hold users who have expired since
                progress.demand_copies()
        publisher = Publisher(
            self._context.pipeline, self.member, self._token, self._starts, self._read_ms
        )
        if inherited := self._bookmarks.inherited(self._homes):
            publisher.transact(inherited, [])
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
