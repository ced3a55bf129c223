"""Moving a state to another layout: a newer record, or other topics, homes or counters."""

from collections.abc import Callable, Mapping
from pathlib import Path

from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue, Decision
from cordstream.model.settings import SummarySettings
from cordstream.model.topic_change import carry_catalogue, carry_model
from cordstream.records.keys import KeyIndex, identities_of
from cordstream.records.topic_change import TopicChange
from cordstream.records.topic_history import TopicHistory
from cordstream.records.upgrade import upgrade
from cordstream.records.users import Layout
from cordstream.store.database import closing_on_failure, migrate
from cordstream.store.erasures import read_erasures
from cordstream.store.reader import SCAN_PAGES
from cordstream.store.writer import Writer


def is_blank(store: Writer) -> bool:
    """Whether it holds no profile and no erasure."""
    query = "SELECT 1 FROM pages UNION ALL SELECT 1 FROM journal LIMIT 1"
    return not store.connection.execute(query).fetchone()


def open_writer(
    folder: Path, layout: Layout | None = None, settings: SummarySettings | None = None
) -> Writer:
    """The caller holds the lock. `layout` is for a new state; an older one is upgraded."""
    store = Writer(folder, layout, settings)
    with closing_on_failure(store.connection), store.transaction():
        migrate(store.database)
        reshape(store, store.layout.upgraded())
    return store


def adopt_topics(store: Writer, topics: TopicHistory, renames: Mapping[str, str]) -> None:
    """Move the state to the last edition of a history."""
    if topics == store.topics:
        return
    related = topics.extends(store.topics)
    change = (
        topics.change_since(store.topics.number)
        if related
        else topics.change_from(store.schema, renames)
    )
    with store.transaction():
        store.put_blob("topics", topics)
        store.topics = topics
        reshape(store, store.layout.with_topics(topics.schema, topics.number), change)


def reshape(store: Writer, layout: Layout, change: TopicChange | None = None) -> None:
    """Rewrite every record and model, in one transaction. The secret must stay, unless blank."""
    before = store.layout
    if layout == before:
        return
    with store.transaction():
        if is_blank(store) and (not store.model or layout.secret != before.secret):
            store.database.table("models").delete_where()
            store.database.table("segments").delete_where()
            kept = store.catalogue if layout.secret == before.secret else Catalogue()
            _switch(store, layout)
            store.decide(
                Decision(carry_catalogue(change, kept) if change and kept.schema else kept)
            )
            return
        if change:
            _carry_models(store, change)
        tables = store.database
        tables.execute("CREATE TABLE old_users AS SELECT records, ids FROM pages")
        tables.execute("INSERT INTO old_users SELECT records, ids FROM journal ORDER BY seq")
        tables.execute("DELETE FROM pages")
        tables.execute("DELETE FROM journal")
        _switch(store, layout)
        add_floors = _floors_of_format_1(store) if before.version == 1 else lambda _: None
        old_users = tables.execute("SELECT records, ids FROM old_users ORDER BY rowid")
        while rows := old_users.fetchmany(SCAN_PAGES):
            users = before.unpack(before.read(*zip(*rows, strict=True))).latest()
            add_floors((users := upgrade(users, before, layout, change)).records)
            store.append(users)
            store.fold_overflow()
        tables.execute("DROP TABLE old_users")
        store.fold_all()
        store.progress.sweep.rewind()
        store.start_sweep()
        store.progress.demand_copies()  # in this layout


def _floors_of_format_1(store: Writer) -> Callable[[Array], None]:
    """A user who had returned after an erasure was on the list of erasures, but had no floor."""
    erasures = read_erasures(store.connection)
    index = KeyIndex.of_rows(identities_of(erasures))

    def add(records: Array) -> None:
        rows = index.get(identities_of(records))
        records["floor"][rows >= 0] = erasures["floor"][rows[rows >= 0]]

    return add


def _carry_models(store: Writer, change: TopicChange) -> None:
    for version in store.versions():
        if model := store.stored_model(version):
            store.put_model(carry_model(change, model))
    store.put_blob("catalogue", carry_catalogue(change, store.catalogue))


def _switch(store: Writer, layout: Layout) -> None:
    if layout.homes != store.layout.homes:
        store.serving.serve(range(layout.homes) if store.serving.served else [])
    store.put_meta(layout=layout)
    store.revise()
    store.forget_summary()
