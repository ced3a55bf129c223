"""Checking that a node belongs to a group, and settling what all its nodes must agree on."""

import uuid
from collections.abc import Callable

from cordstream.cluster.control import Control, GroupConstants
from cordstream.config import Config
from cordstream.logs import log
from cordstream.node.opening import configured_topics
from cordstream.records.topic_history import TopicHistory
from cordstream.records.users import Layout
from cordstream.schema.errors import InputError
from cordstream.store.reshaping import is_blank
from cordstream.store.writer import Writer
from cordstream.transports.kafka.interface import Admin, KafkaError, RefusedError
from cordstream.transports.kafka.names import TopicNames

_OWN_NAMES = "Give this deployment its own kafka.group, kafka.profiles and kafka.memberships"


class OutdatedError(KafkaError):
    """The group has moved to a layout that this node lacks. Connecting again adopts it."""


def refuse_a_shared_group(admin: Admin, names: TopicNames, group: str) -> None:
    """Two deployments in one consumer group would each get only part of the input."""
    others = {topic for topic in admin.group_topics() if topic.endswith(".homes")}
    if others and names.homes not in others:
        raise RefusedError(
            f"the consumer group {group!r} belongs to the deployment that writes to "
            f"{min(others).removesuffix('.homes')}. {_OWN_NAMES}; or, if kafka.memberships was "
            "renamed, stop every worker and start with `cordstream run --reattach`"
        )


class Agreement:
    """Only a worker, which has `post`, proposes anything. A replica takes what it finds."""

    def __init__(
        self, store: Writer, config: Config, control: Control, post: Callable[..., None] | None
    ) -> None:
        assert config.kafka
        self._store, self._config, self._settings = store, config, config.kafka
        self._control, self._post = control, post
        control.catch_up()

    def _settle[T](self, prefix: str, proposed: T, kind: type[T], anew: bool = False) -> T | None:
        control, standing = self._control, self._control.names(prefix)
        if self._post and (not standing or (anew and control.first(prefix, kind) != proposed)):
            proposal = control.put(prefix + uuid.uuid4().hex, proposed)
            self._post(proposal, *map(control.delete, standing))
            control.catch_up()
        return control.first(prefix, kind)

    def constants(self, homes: int, outputs: int) -> GroupConstants:
        store, control = self._store, self._control
        if self._post and not control.names("identity/"):
            self._post(control.put("counting", store.progress.counting))
        proposed = GroupConstants(store.layout.secret, homes, outputs)
        if (constants := self._settle("identity/", proposed, GroupConstants)) is None:
            raise KafkaError("no worker has started yet")
        if constants.secret != store.layout.secret and not is_blank(store):
            raise RefusedError(
                f"the topics of {self._settings.memberships} belong to other workers than the "
                f"users in {store.folder}. To join them, `cordstream run --state` an empty folder; "
                "to publish these users, set kafka.memberships and kafka.group to new names"
            )
        return constants

    def claim(self, reattach: bool) -> None:
        """Two groups would each think that they own every home, and corrupt the changelog."""
        settings, digest = self._settings, self._store.progress.pseudonyms
        ours = settings.group, settings.profiles
        if (owner := self._settle("owner/", ours, tuple[str, str], reattach) or ours) != ours:
            raise RefusedError(
                f"the topics of {settings.memberships} are used by another consumer group or "
                f"input: {owner[0]!r}, which reads {owner[1]}. {_OWN_NAMES}; or, after a rename, "
                "stop every worker and start with `cordstream run --reattach`"
            )
        if digest and self._settle("pseudonyms/", digest, str) != digest:
            raise RefusedError(
                f"events.key is not the one that the workers of {settings.memberships} use, so "
                f"each user would be stored twice. Use their key. Or: {_OWN_NAMES}"
            )

    def topics(self, reattach: bool) -> TopicHistory:
        """The group's history of topics, after any change that this worker's config makes."""
        store, shared = self._store, self._control.topics()
        stranger = is_blank(store) and not (store.progress.kafka or reattach)
        base = shared or (stranger and self._topics_of_format_1()) or store.topics
        if self._post and not stranger and store.topics.extends(base):
            base = store.topics  # they may have been changed without Kafka
        since = store.progress.configured_edition if base.extends(store.topics) else 0
        if stranger:
            self._refuse_another_site(base)
        if shared and not self._post:
            return shared
        wanted = configured_topics(self._config, base, since)
        agreed = self._settle(f"topics/{wanted.number}/", wanted, TopicHistory) or wanted
        if agreed != wanted:
            raise OutdatedError("another worker has changed the topics too")
        if self._config.schema and self._config.schema.build() != agreed.schema:
            log.warning("the group's topics are newer than this config's, and are used instead")
        return agreed

    def _topics_of_format_1(self) -> TopicHistory | None:
        layouts = self.layouts()
        return TopicHistory.begun(layouts[-1].schema) if layouts else None

    def _refuse_another_site(self, topics: TopicHistory) -> None:
        """A node with no past in the group may add or rename topics, but never remove any."""
        try:
            removed = configured_topics(self._config, topics, 0).change_since(topics.number).removed
            cause = removed and f"this config would remove {', '.join(removed[:5])}"
        except InputError as error:
            cause = str(error).split(". ")[0]
        if cause:
            raise RefusedError(
                f"the workers of {self._settings.memberships} have other topics: {cause}. "
                f"{_OWN_NAMES}; or, to change their topics, restart one that has its state, or "
                "start with `cordstream run --reattach`"
            )

    def layouts(self) -> list[Layout]:
        found = (self._control.get(name, Layout) for name in self._control.names("layout/"))
        return [layout for layout in found if layout]
