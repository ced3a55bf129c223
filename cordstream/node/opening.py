"""Opening a state for writing, and bringing it in line with the config."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from cordstream.config import Config
from cordstream.logs import log
from cordstream.profiles.settings import EventSettings
from cordstream.records.upgrade import PER_TOPIC_COUNTER
from cordstream.records.users import Layout
from cordstream.schema.errors import InputError
from cordstream.store.database import closing_on_failure, exists
from cordstream.store.reshaping import is_blank, open_writer, reshape
from cordstream.store.writer import Writer, new_layout


def renames(config: Config) -> dict[str, str]:
    return config.schema.renames() if config.schema else {}


def event_settings(config: Config, store: Writer) -> EventSettings:
    return (config.events or EventSettings()).inheriting(store.progress.max_views)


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
        layout = _with_counters(
            replace(store.layout, schema=(wanted or store.layout).schema), config
        )
        if layout != store.layout:
            log.info("the topics or the counters have changed; rewriting the state")
            reshape(store, layout, renames(config))
        _keep_pseudonyms(store, config)
        expire_after, min_weight = config.users.expire_after, config.http.min_weight
        if store.model and min_weight != store.serving.min_weight:
            store.start_sweep()
        least_users = config.model.min_segment_users or least_users
        store.serving.configure(expire_after and float(expire_after), least_users, min_weight)
        store.serving.lease_until(None)
        store.use_max_views(event_settings(config, store).max_views)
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


def _with_counters(layout: Layout, config: Config) -> Layout:
    """Counters are never dropped for want of an events topic, which may be an oversight."""
    if config.kafka and config.kafka.events:
        from cordstream.profiles.counter import EventCounter
        from cordstream.records.clicks import counter_fields
        from cordstream.wire.events import EventDecoder

        settings = config.events or EventSettings()
        EventDecoder(settings, layout.schema)  # refuses settings that a stream cannot meet
        return replace(layout, counters=counter_fields(EventCounter(settings, layout.schema)))
    fields = [
        (name, kind, (len(layout.schema),) if name == PER_TOPIC_COUNTER else shape)
        for name, kind, shape in layout.counters
    ]
    return replace(layout, counters=tuple(fields))
