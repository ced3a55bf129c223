"""One spell of being connected to Kafka, from checking the topics to the first failure."""

import uuid
from contextlib import ExitStack, closing

from msgspec.structs import replace

from cordstream.cluster.control import Control, GroupConstants
from cordstream.cluster.shared_state import SharedState
from cordstream.logs import log
from cordstream.node.pipeline import Pipeline
from cordstream.store.database import FORMAT
from cordstream.store.reshaping import is_blank, reshape
from cordstream.transports.kafka import topics
from cordstream.transports.kafka.interface import (
    Clients,
    KafkaError,
    Outgoing,
    RefusedError,
    TopicState,
)
from cordstream.transports.kafka.names import TopicNames

_NAMES_OF_FORMAT_1 = ("ask/", "answer/", "census/", "part/")


class Connection:
    """A worker `founds` whatever the group lacks. A replica waits for a worker to."""

    def __init__(self, pipeline: Pipeline, clients: Clients, founds: bool, reattach: bool) -> None:
        assert pipeline.config.kafka
        self._store, self._config, self.settings = (
            pipeline.store,
            pipeline.config,
            pipeline.config.kafka,
        )
        self.names, self.clients = TopicNames(self.settings), clients
        with ExitStack() as stack:
            self.admin = stack.enter_context(closing(clients.admin()))
            if not reattach:
                self.verify()
            found = self._found_topics() if founds else None
            ids = topics.fingerprint(self.admin, self.names)
            if "control" not in ids:
                raise KafkaError(f"no worker has made the topic {self.names.control} yet")
            self._producer = stack.enter_context(closing(clients.producer()))
            consumer = stack.enter_context(closing(clients.consumer()))
            self.control = Control(self.names.control, consumer, self.admin)
            self.constants = self._agree_on_constants(found)
            if founds:
                self._claim_topics(reattach)
            self._attach_state(ids, reattach)
            self.shared = SharedState(pipeline, self.control)
            if founds:
                self._announce_format()
                self._share_max_views()
            self.closing = stack.pop_all()

    def post(self, *messages: Outgoing) -> None:
        """Send outside any transaction."""
        for outgoing in messages:
            self._producer.send(outgoing)
        self._producer.finish()

    def verify(self) -> None:
        """Stop if the cluster or a topic is no longer the one that the state follows."""
        now = topics.fingerprint(self.admin, self.names)
        topics.refuse_if_changed(self._store.progress.kafka, now)

    def _found_topics(self) -> dict[str, TopicState]:
        found = topics.ensure_topics(self.admin, self.names, self.settings.partitions)
        if freed := self.admin.abort_hanging(found.keys() - set(self.names.inputs)):
            # They may have been committed ones, whose records this state holds and Kafka now lacks.
            log.warning("aborted transactions that a broker had left open", partitions=freed)
            with self._store.transaction():
                self._store.start_sweep(everyone=True)
                self._store.progress.demand_copies()
        return found

    def _agree_on_constants(self, found: dict[str, TopicState] | None) -> GroupConstants:
        control, names = self.control, self.names
        control.catch_up()
        if found and not control.names("identity/"):
            counts = found[names.changelog].partitions, found[names.memberships].partitions
            proposed = GroupConstants(self._store.layout.secret, *counts)
            rule = control.put("max_views", [self._store.progress.max_views])
            self.post(rule, control.put(f"identity/{uuid.uuid4().hex}", proposed))
            control.catch_up()
        for name in control.names("identity/"):
            if first := control.get(name, GroupConstants):
                return first
        raise KafkaError("no worker has started yet")

    def _claim_topics(self, reattach: bool) -> None:
        """Two groups would each think that they own every home, and corrupt the changelog."""
        control, group = self.control, self.settings.group
        if reattach or not control.names("group/"):
            claim = control.put(f"group/{uuid.uuid4().hex}", group)
            self.post(claim, *map(control.delete, control.names("group/") if reattach else ()))
            control.catch_up()
        if (owner := control.get(control.names("group/")[0], str)) != group:
            raise RefusedError(
                f"the topics of {self.names.memberships} are used by another consumer group, "
                f"{owner!r}. Give this deployment its own kafka.memberships; or, if the group was "
                "renamed, stop all its workers and start one with `cordstream run --reattach`"
            )

    def _attach_state(self, ids: dict[str, str], reattach: bool) -> None:
        store, constants = self._store, self.constants
        if constants.secret != store.layout.secret and not is_blank(store):
            raise RefusedError(
                f"the topics of {self.names.memberships} belong to other workers than the users in "
                f"{store.folder}. To join them, `cordstream run --state` an empty folder; to "
                "publish these users, set kafka.memberships and kafka.group to new names"
            )
        with store.transaction():
            if store.progress.attach(ids, reattach, is_blank(store)) & {"cluster", "input"}:
                store.forget_offsets()
            reshape(
                store, replace(store.layout, secret=constants.secret, homes=constants.homes), {}
            )

    def _announce_format(self) -> None:
        """This comes before anything that an older node could misread."""
        control, layout_name = self.control, self.shared.layout_name
        if control.format < FORMAT:
            outdated = (name for prefix in _NAMES_OF_FORMAT_1 for name in control.names(prefix))
            self.post(control.put_format(), *map(control.delete, outdated))
        if not control.names(layout_name):
            self.post(control.put(layout_name, self._store.layout))

    def _share_max_views(self) -> None:
        """A worker whose config is silent follows the group. Format 1 never scaled counts."""
        events = self._config.events
        [shared] = self.control.get("max_views", list[int | None]) or [0]
        if events and events.max_views not in (None, shared):
            self.post(self.control.put("max_views", [events.max_views]))
        else:
            self._store.use_max_views(shared)
