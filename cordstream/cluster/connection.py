"""One spell of being connected to Kafka, from checking the topics to the first failure."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from cordstream.cluster import changelog
from cordstream.cluster.agreement import Agreement, refuse_a_shared_group
from cordstream.cluster.control import Control
from cordstream.cluster.shared_state import SharedState
from cordstream.logs import log
from cordstream.node.opening import configured_counting, use_topics
from cordstream.node.pipeline import Pipeline
from cordstream.profiles.settings import CountingSettings
from cordstream.records.users import Users
from cordstream.schema.events import Events
from cordstream.schema.memberships import Memberships
from cordstream.schema.outcomes import FORGET, Outcomes
from cordstream.schema.texts import Texts
from cordstream.schema.topics import Schema
from cordstream.store.database import FORMAT
from cordstream.store.ledger import LedgerChange
from cordstream.store.progress import COUNTING_OF_FORMAT_1
from cordstream.store.reshaping import is_blank, reshape
from cordstream.transports.kafka import rights, topics
from cordstream.transports.kafka.interface import (
    Clients,
    KafkaError,
    Outgoing,
    TopicState,
)
from cordstream.transports.kafka.names import TopicNames
from cordstream.transports.producer import event_messages
from cordstream.transports.registry import Registry
from cordstream.wire import avro_memberships
from cordstream.wire.avro_memberships import encode_avro
from cordstream.wire.batches import Kind, LogBatch
from cordstream.wire.memberships import encode_memberships
from cordstream.wire.outcomes import encode_outcomes

_NAMES_OF_FORMAT_1 = ("ask/", "answer/", "census/", "part/")


class Connection:
    """A worker `founds` whatever the group lacks. A replica waits for a worker to."""

    def __init__(
        self,
        pipeline: Pipeline,
        clients: Clients,
        registry: Registry | None,
        founds: bool,
        reattach: bool,
    ) -> None:
        assert pipeline.config.kafka
        self._store, self._config = pipeline.store, pipeline.config
        self.settings, self.clients = pipeline.config.kafka, clients
        self.names, self.registry = TopicNames(self.settings), registry
        self._roles = topics.roles(self.names, consumes=founds)
        with ExitStack() as stack:
            self.admin = stack.enter_context(closing(clients.admin()))
            if not reattach:
                self.verify()
            self.topics = self._found_topics(reattach) if founds else self._find_topics()
            self.most_bytes = min(topic.most_bytes for topic in self.topics.values())
            self._producer = stack.enter_context(closing(clients.producer(None, self.most_bytes)))
            consumer = stack.enter_context(closing(clients.consumer()))
            self.control = Control(self.names.control, consumer, self.admin, self.most_bytes)
            self._join(founds, reattach)
            self.shared = SharedState(pipeline, self.control)
            if founds:
                self.membership_encoder()  # without a registry's answer, nothing could be published
                self._announce_format()
                self._share_counting()
            self.closing = stack.pop_all()

    def membership_encoder(self) -> Callable[[Texts, Memberships], list[bytes]]:
        if self.registry and self.settings.format == "avro":
            subject = f"{self.names.memberships}-value"
            return partial(encode_avro, self.registry.frame_for(subject, avro_memberships.SCHEMA))
        return partial(encode_memberships, format=self.settings.plain_format)

    def post(self, *messages: Outgoing) -> None:
        """Send outside any transaction."""
        for outgoing in messages:
            self._producer.send(outgoing)
        self._producer.finish()

    def verify(self) -> None:
        """Stop if the cluster or a topic is no longer the one that the state follows."""
        now = topics.fingerprint(self.admin, self._roles)
        topics.refuse_if_changed(self._store.progress.kafka, now)

    def batches(self, kind: Kind, users: Users) -> list[LogBatch]:
        return list(changelog.batches(kind, users, self.shared.layout_name, self.most_bytes))

    def send_home(self, kind: Kind, users: Users) -> Iterator[Outgoing]:
        """The messages that take users to the workers that own them."""
        for home, part in changelog.split(users, self._store.layout.homes):
            values = list(map(msgspec.msgpack.encode, self.batches(kind, part)))
            yield Outgoing(self.names.homes, [None] * len(values), values, home)

    def ledger_batches(self, change: LedgerChange) -> list[LogBatch]:
        pieces = map(msgspec.msgpack.encode, change.pieces(self.most_bytes))
        return [LogBatch("totals", records=piece) for piece in pieces]

    def send_outcomes(self, outcomes: Outcomes) -> Iterator[Outgoing]:
        """To their users' homes. A campaign is forgotten at every home."""
        layout, forgets = self._store.layout, outcomes.kinds == FORGET
        homes = layout.home(layout.identities(outcomes.users))
        for home in range(layout.homes) if forgets.any() else np.unique(homes).tolist():
            part = outcomes[(homes == home) | forgets]
            part.marks[part.kinds == FORGET] = home + 1
            values = list(encode_outcomes(part, self.most_bytes))
            yield Outgoing(self.names.homes, [None] * len(values), values, home)

    def send_events(self, events: Events, schema: Schema) -> Iterator[Outgoing]:
        return event_messages(self.names, self._store.layout.homes, schema, events, self.most_bytes)

    def _found_topics(self, reattach: bool) -> dict[str, TopicState]:
        if not reattach:
            refuse_a_shared_group(self.admin, self.names, self.settings.group)
        found = topics.ensure_topics(self.admin, self.names, self.settings.partitions)
        if freed := self.admin.abort_hanging(found.keys() - set(self.names.inputs)):
            # They may have been committed ones, whose records this state holds and Kafka now lacks.
            log.warning("aborted transactions that a broker had left open", partitions=freed)
            with self._store.transaction():
                self._store.start_sweep(everyone=True)
                self._store.progress.demand_copies()
        return found

    def _find_topics(self) -> dict[str, TopicState]:
        states = {name: self.admin.describe(name) for name in self._roles.values()}
        found = {name: state for name, state in states.items() if state}
        for name in (self.names.control, self.names.changelog):
            if name not in found:
                raise KafkaError(f"no worker has made the topic {name} yet")
            rights.require(["Read"], name, found[name])
        return found

    def _join(self, founds: bool, reattach: bool) -> None:
        """Every refusal comes before the state is changed."""
        store, names = self._store, self.names
        agreement = Agreement(store, self._config, self.control, self.post if founds else None)
        logs, output = self.topics[names.changelog], self.topics.get(names.memberships)
        self.constants = constants = agreement.constants(
            logs.partitions, (output or logs).partitions
        )
        if founds:
            agreement.claim(reattach)
        history, ids = agreement.topics(reattach), topics.fingerprint(self.admin, self._roles)
        if not reattach:  # a topic may have gone, and been made again, since the first check
            topics.refuse_if_changed(store.progress.kafka, ids)
        else:
            self.post(self.control.put("reattached", uuid.uuid4().hex))
            self.control.catch_up()
        # Counters are never dropped, even by a node whose own config has no events.
        counts_clicks = any(layout.counters for layout in agreement.layouts())
        with store.transaction():
            changed = store.progress.attach(ids, reattach, is_blank(store), store.layout.homes)
            self.recreated = {
                name for role, name in self._roles.items() if changed & {role, "cluster"}
            }
            store.forget_offsets(self.recreated)
            use_topics(self._config, store, history)
            layout = replace(store.layout, secret=constants.secret, homes=constants.homes)
            reshape(store, layout.counting() if counts_clicks else layout)

    def _announce_format(self) -> None:
        """This comes before anything that an older node could misread."""
        control, layout_name = self.control, self.shared.layout_name
        if control.format < FORMAT:
            outdated = (name for prefix in _NAMES_OF_FORMAT_1 for name in control.names(prefix))
            self.post(control.put_format(), *map(control.delete, outdated))
        if not control.names(layout_name):
            self.post(control.put(layout_name, self._store.layout))

    def _share_counting(self) -> None:
        """The last worker to start with an `[events]` section sets the rule for all."""
        shared = self.control.get("counting", CountingSettings)
        wanted = configured_counting(self._config, shared or COUNTING_OF_FORMAT_1)
        if wanted != shared:
            self.post(self.control.put("counting", wanted))
            self.control.catch_up()
