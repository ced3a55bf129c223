"""Bringing the memberships topic wholly in line with the state, when it may have strayed.

That is after a run without Kafka, a reattachment, or a change of `kafka.format`. The control topic
marks each home that is in line, so the work passes to a home's next owner if it is cut short.
"""

import numpy as np

from cordstream.cluster.connection import Connection
from cordstream.cluster.publisher import Publisher
from cordstream.node.jobs import Job
from cordstream.node.pipeline import Pipeline
from cordstream.records.record import is_removal
from cordstream.records.users import Users
from cordstream.schema.texts import Texts
from cordstream.store.reshaping import is_blank
from cordstream.transports.kafka.interface import Outgoing, Records
from cordstream.transports.kafka.reading import read_to_end


class Republishing:
    def __init__(
        self, pipeline: Pipeline, connection: Connection, publisher: Publisher, homes: list[int]
    ) -> None:
        self._store, self._connection = pipeline.store, connection
        self._publisher, self._homes, control = publisher, homes, connection.control
        self._mark = f"{connection.settings.format} since {control.get('reattached', str)}"
        self._names = [f"published/{home}" for home in homes]
        marked = all(control.get(name, str) == self._mark for name in self._names)
        self.pending = bool(homes) and (self._store.progress.unlogged or not marked)

    def unmarking(self) -> list[Outgoing]:
        """These must be committed before anything is published."""
        return list(map(self._connection.control.delete, self._names)) if self.pending else []

    def run(self, drained: Job) -> Job:
        store, connection = self._store, self._connection
        outputs = connection.constants.outputs
        partitions = self._homes if outputs == store.layout.homes else range(outputs)
        starts = connection.admin.earliest((connection.names.memberships, p) for p in partitions)
        if not is_blank(store) or store.progress.unlogged:
            with store.transaction():
                store.start_sweep(everyone=True)
        if any(connection.admin.latest(starts).values()):
            yield from drained  # recovered users may be on their way
            for records in read_to_end(connection.clients, connection.admin, starts, wait_s=0):
                if records:
                    self._withdraw_strays(records)
                yield
        while store.progress.sweep.everyone:
            yield
        self._publisher.transact([connection.control.put(n, self._mark) for n in self._names], [])
        self.pending = False

    def _withdraw_strays(self, records: Records) -> None:
        """The state has no id of an erased user, so the topic's keys say whom to withdraw."""
        store, last = self._store, dict(zip(records.keys, records.values, strict=True))
        ids = Texts.of(key for key, value in last.items() if key and value is not None)
        keys = store.layout.identities(ids)
        own = np.isin(store.layout.home(keys), self._homes)
        found = store.find(keys[own])
        found["check"], found["id_size"] = keys["check"][own], ids.sizes[own]
        if strays := Users(found, ids[own])[is_removal(found)]:
            self._publisher.withdraw(strays)
