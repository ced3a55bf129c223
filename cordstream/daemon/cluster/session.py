"""One spell of being connected: the topics checked, the group's identity and catalogue adopted."""

import uuid
from contextlib import ExitStack

from msgspec.structs import replace

from cordstream.daemon.cluster.changelog import Entry, layout_name
from cordstream.daemon.cluster.control import Control, Identity
from cordstream.daemon.opening import renames
from cordstream.daemon.pipeline import Pipeline
from cordstream.logs import log
from cordstream.model.catalogue import Catalogue, Decision
from cordstream.model.census import Census
from cordstream.model.model import Model
from cordstream.model.topic_change import carry_catalogue, carry_census, carry_model
from cordstream.records.topic_change import TopicChange
from cordstream.records.upgrade import upgrade
from cordstream.records.users import Layout, Users
from cordstream.schema.topics import Schema
from cordstream.store.reshaping import is_blank, reshape
from cordstream.transports.kafka import topics
from cordstream.transports.kafka.interface import Clients, KafkaError, Outgoing, RefusedError
from cordstream.transports.kafka.names import TopicNames


class Session:
    """A worker `founds` what is missing; a replica waits for a worker to."""

    def __init__(self, pipeline: Pipeline, clients: Clients, founds: bool, reattach: bool) -> None:
        assert pipeline.config.kafka
        self._pipeline, self._store, self.settings = pipeline, pipeline.store, pipeline.config.kafka
        self.names, self.clients = TopicNames(self.settings), clients
        self._layouts: dict[str, Layout] = {}
        with ExitStack() as stack:
            self.admin = clients.admin()
            stack.callback(self.admin.close)
            known = self._check_topics(founds, reattach)
            if founds:
                self._heal()
            self.producer = clients.producer()
            stack.callback(self.producer.close)
            consumer = clients.consumer()
            stack.callback(consumer.close)
            self.control = Control(self.names.control, consumer, self.admin)
            self.identity = self._agree(founds)
            self._adopt(known, reattach)
            if founds:
                self._share_max_views()
            self.layout_name = layout_name(self._store.layout)
            if founds and self.layout_name not in self.control.names(self.layout_name):
                self.post(self.control.put(self.layout_name, self._store.layout))
            self.closing = stack.pop_all()

    def post(self, *messages: Outgoing) -> None:
        """Send outside any transaction."""
        for outgoing in messages:
            self.producer.send(outgoing)
        self.producer.finish()

    def _check_topics(self, founds: bool, reattach: bool) -> dict[str, str]:
        if not reattach:
            self.verify()
        if founds:
            self._topics = topics.ensure_topics(self.admin, self.names, self.settings.partitions)
        known = topics.fingerprint(self.admin, self.names)
        if "control" not in known:
            raise KafkaError(f"no worker has made the topic {self.names.control} yet")
        return known

    def _heal(self) -> None:
        if freed := self.admin.abort_hanging(self._topics.keys() - set(self.names.inputs)):
            # They may have been committed ones, whose records this state holds and Kafka now lacks.
            log.warning("aborted transactions that a broker had left open", partitions=freed)
            with self._store.transaction():
                self._store.start_sweep(everyone=True)
                for place in self._store.notes.logs.values():
                    place.demand_copy()

    def verify(self) -> None:
        topics.refuse_if_changed(
            self._store.notes.kafka, topics.fingerprint(self.admin, self.names)
        )

    def _agree(self, founds: bool) -> Identity:
        self.control.catch_up()
        if founds and not self.control.names("identity/"):
            counts = [
                self._topics[t].partitions for t in (self.names.changelog, self.names.memberships)
            ]
            identity = Identity(self._store.layout.secret, *counts)
            rule = self.control.put("max_views", [self._store.notes.max_views])
            self.post(rule, self.control.put(f"identity/{uuid.uuid4().hex}", identity))
            self.control.catch_up()
        for name in self.control.names("identity/"):
            if first := self.control.get(name, Identity):
                return first
        raise KafkaError("no worker has started yet")

    def _share_max_views(self) -> None:
        """A worker whose config is silent follows the group. Format 1 never scaled counts."""
        store, events = self._store, self._pipeline.config.events
        [shared] = self.control.get("max_views", list[int | None]) or [0]
        if events and events.max_views not in (None, shared):
            self.post(self.control.put("max_views", [events.max_views]))
        elif store.notes.max_views != shared:
            with store.transaction():
                store.notes.max_views = shared
                store.start_sweep()

    def _adopt(self, known: dict[str, str], reattach: bool) -> None:
        store, notes = self._store, self._store.notes
        if self.identity.secret != store.layout.secret and not is_blank(store):
            raise RefusedError(
                f"the topics of {self.names.memberships} belong to other workers than the users in "
                f"{store.folder}. To join them, `cordstream run --state` an empty folder; to "
                "publish these users, set kafka.memberships and kafka.group to new names"
            )
        with store.transaction():
            changed = {role for role, was in notes.kafka.items() if known.get(role) != was}
            if changed & {"cluster", "input"}:
                store.database.table("offsets").delete_where()
            if changed & {"cluster", "changelog"}:
                notes.logs = {}
            for place in notes.logs.values() if reattach else ():
                place.offset = 0
            notes.unlogged = (notes.unlogged and not is_blank(store)) or reattach
            notes.kafka = known
            wanted = replace(store.layout, secret=self.identity.secret, homes=self.identity.homes)
            reshape(store, wanted, {})

    def follow(self) -> list[str]:
        """Apply what is new on the control topic, and return its names."""
        self.control.poll()
        changed = list(self.control.take_changed())
        if "catalogue" in changed:
            self._follow_catalogue()
        for name in (name for name in changed if name.startswith("members/")):
            told = self.control.get(name, tuple[str, Census])
            if told:
                census = carry_census(self._change(self._layout(told[0]).schema), told[1])
                with self._store.transaction():
                    self._store.put_blob(name.replace("members", "peer"), census)
        return changed

    def _follow_catalogue(self) -> None:
        store, catalogue = self._store, self.control.get("catalogue", Catalogue)
        if catalogue is None or catalogue.serial <= store.catalogue.serial:
            return
        known = {f"model/{version}" for version in store.versions()}
        wanted = f"model/{catalogue.version}"
        if catalogue.version and wanted not in {*known, *self.control.names(wanted)}:
            return  # compacted away, so a newer catalogue follows
        with store.transaction():
            for name in set(self.control.names("model/")) - known:
                if model := self.control.get(name, Model):
                    if model.schema != store.schema:
                        model = carry_model(self._change(model.schema), model)
                    store.put_model(model)
            if catalogue.schema and catalogue.schema != store.schema:
                catalogue = carry_catalogue(self._change(catalogue.schema), catalogue)
            store.decide(Decision(catalogue))

    def _change(self, old: Schema) -> TopicChange:
        return TopicChange(old, self._store.schema, renames(self._pipeline.config))

    def users(self, entry: Entry) -> Users:
        """An entry's users in this state's layout, which the writer's may predate."""
        theirs, mine = self._layout(entry.layout), self._store.layout
        users = theirs.unpack([entry.records], [entry.ids])
        return Users(
            upgrade(users.records, theirs, mine, renames(self._pipeline.config)), users.ids
        )

    def _layout(self, name: str) -> Layout:
        if name == self.layout_name:
            return self._store.layout
        if name not in self._layouts:
            self.control.catch_up()
            if (theirs := self.control.get(name, Layout)) is None:
                raise RefusedError(f"{self.names.control} has lost {name}. {topics.REATTACH}")
            self._layouts[name] = theirs
        return self._layouts[name]
