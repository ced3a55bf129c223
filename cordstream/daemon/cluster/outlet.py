"""A worker's writes to Kafka, each step one transaction.

A transaction first commits offsets as a member of the group's present generation. A worker that
was paused and replaced fails there, before it has sent anything; if it was paused later, the
broker aborts its transaction, and its successor waits for that before it starts.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
import numpy as np

from cordstream.daemon.cluster import changelog
from cordstream.daemon.cluster.changelog import Entry
from cordstream.daemon.cluster.session import Session
from cordstream.daemon.housekeeper import Job
from cordstream.daemon.pipeline import Pipeline, Step
from cordstream.model.catalogue import KEPT_MODELS, Decision
from cordstream.records.users import Users
from cordstream.schema.batch import PROFILE
from cordstream.schema.memberships import Memberships
from cordstream.store.addresses import groups
from cordstream.transports.kafka.interface import Offsets, Outgoing, Producer
from cordstream.views.documents import describe_catalogue
from cordstream.wire.memberships import encode_memberships

_WITHDRAWALS_AT_ONCE = _COPIED_AT_ONCE = 10_000


def split(users: Users, parts: int) -> Iterator[tuple[int, Users]]:
    """Users by the partition that their id has among `parts`, each part still in order."""
    partitions = (users.records["check"] % np.uint32(parts)).astype(np.int16)
    order = np.argsort(partitions, kind="stable")
    return ((at, users[order[start:end]]) for at, start, end in groups(partitions[order]))


class Outlet:
    """Good for one assignment. `offsets` are the committed ones."""

    def __init__(
        self,
        pipeline: Pipeline,
        session: Session,
        producer: Producer,
        token: object,
        offsets: Offsets,
    ) -> None:
        self._pipeline, self._store, self._session = pipeline, pipeline.store, session
        self._producer, self._token, self.offsets = producer, token, offsets
        self._names = session.names
        self.log_ends: Offsets = {}  # seen before a transaction, and so trusted after it

    def __call__(self, step: Step) -> None:
        logged: list[tuple[int, Entry]] = []
        layout, messages = self._store.layout, list(step.messages)
        if step.decision:
            messages += self._decision(step.decision)
        if step.users:
            for home, users in split(step.users.anonymous(), layout.homes):
                made = changelog.entries("change", users, layout, self._session.layout_name)
                logged += [(home, entry) for entry in made]
        named = None  # a copied erasure has no id, and was withdrawn long ago
        if step.users and self._store.model:
            named = step.users.where(step.users.ids.sizes > 0)
        self.transact(
            chain(messages, self._memberships(named) if named else ()), logged, step.offsets
        )
        self._pipeline.metrics.published.inc(len(named or ()))

    def transact(
        self,
        messages: Iterable[Outgoing],
        logged: list[tuple[int, Entry]],
        offsets: Offsets | None = None,
    ) -> None:
        places, offsets = self._store.notes.logs, offsets or self.offsets
        seqs = {home: places[home].seq for home, _ in logged}
        self._producer.begin(offsets, self._store.notes.kafka["changelog"], self._token)
        for home, entry in logged:
            seqs[home] += 1
            key, value = b"%d" % seqs[home], msgspec.msgpack.encode(entry)
            self._producer.send(Outgoing(self._names.changelog, [key], [value], home))
        for outgoing in messages:
            self._producer.send(outgoing)
        self._producer.finish()
        self.offsets, now_ms = offsets, self._pipeline.clock.now_ms()
        for (_, home), end in self.log_ends.items():
            places[home].offset = end
        for home, entry in logged:
            changelog.advance(places[home], places[home].seq + 1, entry, now_ms)

    def _memberships(self, users: Users) -> Iterator[Outgoing]:
        version, format = self._store.catalogue.version, self._session.settings.format
        for partition, part in split(users, self._session.identity.outputs):
            scored = Memberships(version, part.records["published"])
            values: list[bytes | None] = list(encode_memberships(part.ids, scored, format))
            for row in np.flatnonzero(part.records["kind"] != PROFILE).tolist():
                values[row] = None
            yield Outgoing(self._names.memberships, part.ids.tolist(), values, partition)

    def _decision(self, decision: Decision) -> Iterator[Outgoing]:
        control, (catalogue, new) = self._session.control, decision
        if new:
            yield control.put(f"model/{new.version}", new)
            versions = {int(name.removeprefix("model/")) for name in control.names("model/")}
            for version in sorted(versions | {new.version})[:-KEPT_MODELS]:
                yield control.delete(f"model/{version}")
        yield control.put("catalogue", catalogue)
        if (model := new or self._store.model) and (
            new or catalogue.names != self._store.catalogue.names
        ):
            documents = describe_catalogue(model, catalogue, self._store.facts.min_weight)
            encode = getattr(msgspec, self._session.settings.format).encode
            keys, values = [key.encode() for key in documents], map(encode, documents.values())
            yield Outgoing(self._names.segments, keys, list(values), 0)

    def copy(self, home: int) -> Job:
        """Log all of a home's records, between other steps, and withdraw what came before."""
        store, place = self._store, self._store.notes.logs[home]
        self._log(home, [Entry("copy start")])
        shards = store.addresses.shards_of([home])
        cursor, end = store.addresses.start(shards[0]), store.addresses.start(shards[-1] + 1)
        while cursor < end:
            yield
            users, cursor = store.read_on(cursor, end, _COPIED_AT_ONCE)
            made = changelog.entries("copy", users, store.layout, self._session.layout_name)
            self._log(home, list(made))
        self._log(home, [Entry("copy end")])
        while place.first < place.copy_start:
            yield
            last = min(place.first + _WITHDRAWALS_AT_ONCE, place.copy_start)
            keys = [b"%d" % seq for seq in range(place.first, last)]
            self.transact([Outgoing(self._names.changelog, keys, [None] * len(keys), home)], [])
            with store.transaction():
                place.first = last

    def _log(self, home: int, entries: list[Entry]) -> None:
        if entries:
            with self._store.transaction():
                self.transact([], [(home, entry) for entry in entries])
