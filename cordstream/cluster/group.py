"""A worker's membership of the consumer group."""

from contextlib import closing

from cordstream.cluster.connection import Connection


class GroupMember:
    """Its consumer and its transactional producer, which close with the connection."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, clients, names = connection, connection.clients, connection.names
        keep = connection.closing.enter_context
        self.producer = keep(closing(clients.producer(name, connection.most_bytes)))
        self.consumer = keep(closing(clients.consumer(name)))
        self.consumer.join([*names.inputs, names.homes])
