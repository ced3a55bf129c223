"""A worker's membership of the consumer group, and where it starts to read what it is given."""

from contextlib import closing

from cordstream.cluster.connection import Connection
from cordstream.store.writer import Writer
from cordstream.transports.kafka.interface import Offsets, Partition, RefusedError
from cordstream.transports.kafka.topics import REATTACH


class GroupMember:
    """Its consumer and its transactional producer, which close with the connection."""

    def __init__(self, connection: Connection, store: Writer) -> None:
        self.connection, self._store = connection, store
        clients, name, names = connection.clients, store.progress.worker, connection.names
        self.producer = connection.closing.enter_context(closing(clients.producer(name)))
        self.consumer = connection.closing.enter_context(closing(clients.consumer(name)))
        self.consumer.join([*names.inputs, names.homes])

    def start_offsets(self, partitions: list[Partition], reattach: bool) -> Offsets:
        """The group's offsets count only if a worker committed them along with this changelog."""
        admin, changelog = self.connection.admin, self._store.progress.kafka["changelog"]
        committed = self.consumer.committed(partitions) if partitions else {}
        known = self._store.offsets() | {
            at: n for at, (n, note) in committed.items() if note == changelog
        }
        earliest, latest = admin.earliest(partitions), admin.latest(partitions, stable=False)
        starts = {at: known.get(at, earliest[at]) for at in partitions}
        for at, start in starts.items():
            if earliest[at] <= start <= latest[at]:
                continue
            if not reattach:
                raise RefusedError(
                    f"{at[0]}, partition {at[1]} was read up to offset {start}, but Kafka now "
                    f"holds {earliest[at]} to {latest[at]}: records aged out unread, or were "
                    f"lost. {REATTACH}"
                )
            starts[at] = earliest[at]
        return starts
