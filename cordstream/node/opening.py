"""Opening a state for writing, and bringing it in line with the config."""

import hashlib
from pathlib import Path

from cordstream.config import Config
from cordstream.logs import log
from cordstream.profiles.edges import LevelRule
from cordstream.profiles.settings import CountingSettings, EventSettings
from cordstream.records.topic_history import TopicHistory
from cordstream.records.users import Layout
from cordstream.schema.errors import InputError
from cordstream.store.database import closing_on_failure, exists
from cordstream.store.reshaping import adopt_topics, is_blank, open_writer, reshape
from cordstream.store.writer import Writer, new_layout
from cordstream.wire.schemas import library


def renames(config: Config) -> dict[str, str]:
    return config.schema.renames() if config.schema else {}


def configured_counting(config: Config, stored: CountingSettings) -> CountingSettings:
    """A config with no `[events]` leaves the rule as it is."""
    return config.events.counting(stored.max_views) if config.events else stored


def configured_topics(config: Config, topics: TopicHistory, since: int) -> TopicHistory:
    """That history, with one more edition if the config asks for a change.

    `since` is the edition that this node's config last had. A config that is unchanged, or that
    has a later edition, asks for nothing: the topics were changed on another node first.
    """
    wanted = config.schema.build() if config.schema else None
    if wanted is None or topics.find(wanted) >= min(since, topics.number):
        return topics
    return topics.revised(wanted, renames(config))


def use_topics(config: Config, store: Writer, topics: TopicHistory) -> None:
    if topics.schema != store.schema:
        log.info("the topics have changed; rewriting the state")
    with store.transaction():
        adopt_topics(store, topics, renames(config))
        if config.schema and (edition := topics.find(config.schema.build())) >= 0:
            store.progress.configure_edition(edition)


def require_schema(folder: Path, config: Config) -> None:
    if config.schema is None and not exists(folder):
        raise InputError(
            f"there is no state in {folder} and no [schema] in the config. "
            "`cordstream init FILE > cordstream.toml` writes one from a sample"
        )


def open_state(
    folder: Path, config: Config, least_users: int, wanted: Layout | None = None
) -> Writer:
    """The caller holds the lock. `wanted` stands in for a layout made from the config."""
    if wanted is None and config.schema:
        wanted = new_layout(config.schema.build())
    store = open_writer(folder, wanted, config.summary)
    with closing_on_failure(store.connection), store.transaction():
        if (
            wanted
            and is_blank(store)
            and not (store.model or store.progress.kafka or renames(config))
        ):
            use_topics(config, store, TopicHistory.begun(wanted.schema))
        elif not (config.kafka and store.progress.kafka):  # else the group decides
            topics = configured_topics(config, store.topics, store.progress.configured_edition)
            if wanted and config.schema is None and wanted.schema != topics.schema:
                topics = topics.revised(wanted.schema, {})
            use_topics(config, store, topics)
        if config.kafka and config.kafka.events:
            _check_event_settings(config, store)
            reshape(store, store.layout.counting())
        if config.schema_registry:
            library("fastavro")
        _keep_pseudonyms(store, config)
        expire_after, min_weight = config.users.expire_after, config.http.min_weight
        if store.model and min_weight != store.serving.min_weight:
            store.start_sweep()
        least_users = config.model.min_segment_users or least_users
        store.serving.configure(expire_after and float(expire_after), least_users, min_weight)
        store.serving.lease_until(None)
        store.count_by(configured_counting(config, store.progress.counting))
    return store


def _keep_pseudonyms(store: Writer, config: Config) -> None:
    if key := config.events and config.events.key:
        digest = hashlib.sha256(b"events.key " + key.reveal().encode()).hexdigest()
        if store.progress.pseudonyms not in ("", digest) and not is_blank(store):
            raise InputError(
                f"events.key is not the one that the users in {store.folder} were hashed with, so "
                "each would be stored twice. Put the old key back, or use a new --state folder"
            )
        store.progress.use_pseudonyms(digest)


def _check_event_settings(config: Config, store: Writer) -> None:
    from cordstream.node.event_input import make_decoder  # these load pyarrow
    from cordstream.transports.files.articles import ArticleTable

    schema = config.schema.build() if config.schema else store.schema
    LevelRule.of(config.events or EventSettings(), schema)
    make_decoder(config, TopicHistory.begun(schema))
    if config.events and config.events.articles:
        ArticleTable(config.events.articles)
