"""Storing a whole file's users at once. They pass the journal by, and each page is written once."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from cordstream.compiled import Array
from cordstream.compiled.cores import shared_map
from cordstream.model.model import Model
from cordstream.model.snapshot import SAMPLE_USERS, Sample, Snapshot
from cordstream.records.packing import Row
from cordstream.records.record import count_removals
from cordstream.records.users import Users
from cordstream.schema.batch import ProfileBatch
from cordstream.store import folding
from cordstream.store.pages import Pages
from cordstream.store.spool import Spool
from cordstream.store.writer import Writer


class Load:
    """Call `add`, `summarise` and `write` in that order, in one transaction.

    Between the last two, the summary holds users that the pages lack: the time to fit a model.
    """

    def __init__(self, store: Writer) -> None:
        store.fold_all()
        self._store, self._spool = store, Spool(store.folder, store.layout)
        self._shards = range(store.addresses.shard_count)
        self._added = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, batches: Iterable[ProfileBatch | Users], now_ms: int) -> None:
        def sort(batch: ProfileBatch | Users) -> tuple[int, list[tuple[int, Row]]]:
            users = batch if isinstance(batch, Users) else self._store.layout.users(batch, now_ms)
            return len(users), self._store.by_shard(users, sys.maxsize)

        for count, rows in shared_map(sort, batches):
            self._added += count
            for shard, row in rows:
                self._spool.put(shard, row)

    def summarise(self, admit: Callable[[Users], Users]) -> Snapshot:
        """`admit` gives those of a shard's records that take effect, at most one per user."""
        store, sample = self._store, []
        store.summary.tree.expected_users = max(
            store.summary.tree.expected_users, store.users + self._added
        )
        for shard in self._shards:
            new = folding.by_address(store, admit(self._spool.take(shard)).anonymous())
            store.note(new.records)
            store.removals += count_removals(new.records)
            merged, _ = folding.merge(
                store, shard, folding.page_starts(store, shard), new, store.summary
            )
            store.summary.shards.add(shard)
            profiles = store.layout.unpack(merged).profiles()
            sample.append(Sample.of(profiles[: SAMPLE_USERS // len(self._shards)]))
            self._spool.put(shard, merged.row())
        return Snapshot(store.summary.tree.points(), Sample.concatenate(sample))

    def write(self, model: Model) -> Iterator[int]:
        """Label and store everyone. Yields each shard when it is done."""
        store = self._store
        parts = ((self._spool.take(s), folding.page_starts(store, s)) for s in self._shards)
        store.forget_censuses([*store.counts])
        for shard, part in enumerate(shared_map(lambda part: self._label(model, *part), parts)):
            pages, profiles = part
            store.recount(store.addresses.home(shard), profiles[:0], profiles)
            pages.write(store.connection)
            yield shard
        store.progress.sweep.cancel()
        store.save_summary()

    def _label(self, model: Model, users: Users, starts: Array) -> tuple[Pages, Array]:
        users.set_published(model.score(users.levels, users.scaled_from).rows)
        pages = Pages.of(users.packed(), starts, self._store.addresses)
        return pages, users.profiles().records
