"""Moving a state to another layout: a newer record, or other topics, homes or counters."""

from collections.abc import Mapping
from pathlib import Path

from cordstream.model.catalogue import Catalogue, Decision
from cordstream.model.settings import SummarySettings
from cordstream.model.topic_change import carry_catalogue, carry_model
from cordstream.records.topic_change import TopicChange
from cordstream.records.upgrade import upgrade
from cordstream.records.users import Layout, Users
from cordstream.store.database import closing_on_failure, migrate
from cordstream.store.reader import SCAN_PAGES
from cordstream.store.writer import Writer


def is_blank(store: Writer) -> bool:
    """Whether it holds no profile and no erasure."""
    return not (store.unfolded() or store.connection.execute("SELECT 1 FROM pages").fetchone())


def open_writer(
    folder: Path, layout: Layout | None = None, settings: SummarySettings | None = None
) -> Writer:
    """The caller holds the lock. `layout` is for a new state; an older one is upgraded."""
    store = Writer(folder, layout, settings)
    with closing_on_failure(store.connection), store.transaction():
        migrate(store.database)
        reshape(store, store.layout.upgraded(), {})
    return store


def reshape(store: Writer, layout: Layout, renames: Mapping[str, str]) -> None:
    """Rewrite every record and model, in one transaction. The secret must stay, unless blank."""
    before = store.layout
    if layout == before:
        return
    with store.transaction():
        if is_blank(store) and (not store.model or layout.secret != before.secret):
            store.database.table("models").delete_where()
            store.database.table("segments").delete_where()
            _switch(store, layout)
            store.decide(Decision(Catalogue()))
            return
        if layout.schema != before.schema:
            _carry_models(store, TopicChange(before.schema, layout.schema, renames))
        tables = store.database
        tables.execute("CREATE TABLE old_users AS SELECT records, ids FROM pages")
        tables.execute("INSERT INTO old_users SELECT records, ids FROM journal ORDER BY seq")
        tables.execute("DELETE FROM pages")
        tables.execute("DELETE FROM journal")
        _switch(store, layout)
        old_users = tables.execute("SELECT records, ids FROM old_users ORDER BY rowid")
        while rows := old_users.fetchmany(SCAN_PAGES):
            users = before.unpack(*zip(*rows, strict=True)).latest()
            store.append(Users(upgrade(users.records, before, layout, renames), users.ids))
            store.fold_overflow()
        tables.execute("DROP TABLE old_users")
        store.fold_all()
        store.progress.sweep.rewind()
        store.start_sweep()
        store.progress.demand_copies()  # in this layout


def _carry_models(store: Writer, change: TopicChange) -> None:
    change.refuse_likely_mistakes()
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
