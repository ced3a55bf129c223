"""Copying what the group shares on the control topic into this node's state."""

from cordstream.cluster.agreement import OutdatedError
from cordstream.cluster.changelog import layout_name
from cordstream.cluster.control import Control
from cordstream.model.catalogue import Catalogue, Decision
from cordstream.model.census import Census
from cordstream.model.model import Model
from cordstream.model.topic_change import carry_catalogue, carry_census, carry_model
from cordstream.node.opening import renames
from cordstream.node.pipeline import Pipeline
from cordstream.profiles.settings import CountingSettings
from cordstream.records.stream_clock import Newest
from cordstream.records.topic_change import TopicChange
from cordstream.records.upgrade import upgrade
from cordstream.records.users import Layout, Users
from cordstream.schema.topics import Schema
from cordstream.store.ledger import Total
from cordstream.transports.kafka.interface import RefusedError
from cordstream.transports.kafka.topics import REATTACH
from cordstream.wire.batches import LogBatch


class SharedState:
    def __init__(self, pipeline: Pipeline, control: Control) -> None:
        self._store, self._control = pipeline.store, control
        self._renames, self.layout_name = renames(pipeline.config), layout_name(self._store.layout)
        self._layouts = {self.layout_name: self._store.layout}

    def follow(self) -> list[str]:
        """Apply what is new on the control topic, and return its names."""
        self._control.poll()
        changed = list(self._control.take_changed())
        if any(name.startswith("topics/") for name in changed):
            self._require_the_groups_topics()
        if "counting" in changed and (counting := self._control.get("counting", CountingSettings)):
            self._store.count_by(counting)
        for name in (name for name in changed if name.startswith("clock/")):
            self._store.progress.saw_views(self._control.get(name, Newest) or [])
        if "catalogue" in changed:
            self._follow_catalogue()
        for name in (name for name in changed if name.startswith("sizes/")):
            with self._store.transaction():
                self._store.put_blob(name, self._control.get(name, dict[str, tuple[int, int]]))
        for name in (name for name in changed if name.startswith("totals/")):
            with self._store.transaction():
                rows = self._control.get(name, list[Total]) or []
                self._store.ledger.replace_peers(int(name.removeprefix("totals/")), rows)
        for name in (name for name in changed if name.startswith("members/")):
            told = self._control.get(name, tuple[str, Census])
            if told:
                census = carry_census(self.change(self.layout(told[0])), told[1])
                with self._store.transaction():
                    self._store.put_blob(name.replace("members", "peer"), census)
        return changed

    def _follow_catalogue(self) -> None:
        store, catalogue = self._store, self._control.get("catalogue", Catalogue)
        if catalogue is None or catalogue.serial <= store.catalogue.serial:
            return
        known = {f"model/{version}" for version in store.versions()}
        wanted = f"model/{catalogue.version}"
        if catalogue.version and wanted not in {*known, *self._control.names(wanted)}:
            return  # compacted away, so a newer catalogue follows
        with store.transaction():
            for name in set(self._control.names("model/")) - known:
                if model := self._control.get(name, Model):
                    if model.schema != store.schema:
                        model = carry_model(self._change(model.schema), model)
                    store.put_model(model)
            if catalogue.schema and catalogue.schema != store.schema:
                catalogue = carry_catalogue(self._change(catalogue.schema), catalogue)
            store.decide(Decision(catalogue))

    def _change(self, old: Schema) -> TopicChange:
        return self._store.topics.change_from(old, self._renames)

    def change(self, theirs: Layout) -> TopicChange:
        if theirs.version == 1:
            return self._change(theirs.schema)
        return self._store.topics.change_since(theirs.edition)

    def lacks_a_rename(self, batch: LogBatch) -> bool:
        """Format 1 kept no history, so only this node's `was` can explain a rename in its time."""
        theirs = self.layout(batch.layout)
        return theirs.version == 1 and self.change(theirs).likely_rename() is not None

    def users(self, batch: LogBatch) -> Users:
        """A batch's users in this state's layout, which may differ from their writer's."""
        theirs, ours = self.layout(batch.layout), self._store.layout
        users = theirs.unpack(theirs.read([batch.records], [batch.ids]))
        if batch.layout == self.layout_name:
            return users
        return upgrade(users, theirs, ours, self.change(theirs))

    def layout(self, name: str) -> Layout:
        """Raises `OutdatedError` if its records hold anything that this state's cannot."""
        if name not in self._layouts:
            self.catch_up()
            if (theirs := self._control.get(name, Layout)) is None:
                raise RefusedError(f"the control topic has lost {name}. {REATTACH}")
            if theirs.counters and not self._store.layout.counters:
                raise OutdatedError("the group has begun to count clicks")
            self._layouts[name] = theirs
        return self._layouts[name]

    def catch_up(self) -> None:
        self._control.catch_up()
        self._require_the_groups_topics()

    def _require_the_groups_topics(self) -> None:
        if self._control.topics() not in (None, self._store.topics):
            raise OutdatedError("the group's topics have changed")
