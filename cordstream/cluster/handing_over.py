"""A worker's phase after the loss of the changelog, if its state holds only a share of the users.

Another worker may by now own their homes. So before it joins the group it sends every record to
its home, where it meets what has arrived since, and then it forgets them.
"""

import uuid
from contextlib import closing

import msgspec

from cordstream.cluster.connection import Connection
from cordstream.logs import log
from cordstream.node.pipeline import Pipeline
from cordstream.store.ledger import LedgerChange
from cordstream.transports.kafka.interface import Offsets, Outgoing


class HandingOver:
    """Each transaction notes how far it has got, so that nobody's clicks are sent twice."""

    waiting_for = "its users to be handed over"

    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline, self._store, self.connection = pipeline, pipeline.store, connection
        self.positions: Offsets = {}
        progress = self._store.progress
        producer = connection.clients.producer(progress.worker, connection.most_bytes)
        self._producer = connection.closing.enter_context(closing(producer))
        self._name = f"recovered/{progress.kafka['changelog']}/{progress.worker}"
        connection.control.catch_up()
        self._cursor = connection.control.get(self._name, int) or 0
        log.info("handing this state's users over to their homes", users=self._store.users)

    def step(self) -> bool:
        """Returns whether it has ended."""
        store, connection, pace = self._store, self.connection, self._pipeline.pace
        if self._cursor >= store.addresses.end:
            with store.transaction():
                store.drop_homes(set(range(store.layout.homes)))
                store.progress.handed_over()
            return True
        users, cursor = store.read_on(self._cursor, store.addresses.end, pace.rows)
        with pace.timing():
            self._producer.begin({}, {}, None)
            for outgoing in connection.send_home("recovered", users):
                self._producer.send(outgoing)
            for home in () if self._cursor else store.serving.served:
                batches = connection.ledger_batches(LedgerChange(totals=store.ledger.totals(home)))
                values = list(map(msgspec.msgpack.encode, batches))
                self._producer.send(
                    Outgoing(connection.names.homes, [None] * len(values), values, home)
                )
            self._producer.send(connection.control.put(self._name, cursor))
            self._producer.send(connection.control.put("reattached", uuid.uuid4().hex))
            self._producer.finish()
        self._cursor = cursor
        return False
