"""Moving a state to another layout: other topics, homes or counters."""

from collections.abc import Mapping

from cordstream.model.catalogue import Catalogue, Decision
from cordstream.model.topic_change import carry_catalogue, carry_model
from cordstream.records.topic_change import TopicChange
from cordstream.records.users import Layout
from cordstream.store.reader import SCAN_PAGES
from cordstream.store.writer import Writer


def is_blank(store: Writer) -> bool:
    """Whether it holds no profile and no erasure."""
    return not (store.unfolded() or store.connection.execute("SELECT 1 FROM pages").fetchone())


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
        change = TopicChange(before.schema, layout.schema, renames)
        change.refuse_likely_mistakes()
        store.fold_all()
        tables = store.database
        tables.execute("CREATE TABLE old_pages AS SELECT records, ids FROM pages")
        tables.execute("DELETE FROM pages")
        for version in store.versions():
            if model := store.stored_model(version):
                store.put_model(carry_model(change, model))
        store.put_blob("catalogue", carry_catalogue(change, store.catalogue))
        _switch(store, layout)
        old_pages = tables.execute("SELECT records, ids FROM old_pages")
        while rows := old_pages.fetchmany(SCAN_PAGES):
            store.append(change.users(before.unpack(*zip(*rows, strict=True)), layout))
            store.fold_overflow()
        tables.execute("DROP TABLE old_pages")
        store.fold_all()
        store.notes.sweep.cursor = 0
        store.start_sweep()
        for place in store.notes.logs.values():
            place.demand_copy()  # in this layout


def _switch(store: Writer, layout: Layout) -> None:
    if layout.homes != store.layout.homes:
        store.facts.served = list(range(layout.homes)) if store.facts.served else []
    store.put_meta(layout=layout)
    store.revise()
    store.forget_summary()
