"""Storing a whole file's users at once. They pass the journal by, and each page is written once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Self

import numpy as np

from cordstream.compiled import Array
from cordstream.compiled.cores import shared_map
from cordstream.model.model import Model
from cordstream.model.refinement import SAMPLE_USERS, Snapshot
from cordstream.model.summary import recount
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

    def add(self, batches: Iterable[ProfileBatch], now_ms: int) -> None:
        def sort(batch: ProfileBatch) -> list[tuple[int, memoryview, memoryview]]:
            return self._store.by_shard(self._store.layout.users(batch, now_ms), len(batch))

        for shard, records, ids in chain.from_iterable(shared_map(sort, batches)):
            self._added += len(records) // self._store.layout.dtype.itemsize
            self._spool.put(shard, (records, ids))

    def summarise(self, admit: Callable[[Users], Users]) -> Snapshot:
        """`admit` gives those of a shard's records that take effect, at most one per user."""
        store, sample = self._store, []
        store.summary.tree.expected_users = max(
            store.summary.tree.expected_users, store.users + self._added
        )
        for shard in self._shards:
            new = folding.by_address(store, admit(self._spool.take(shard)).anonymous())
            store.note(new.records)
            store.removals += int(np.count_nonzero(new.records["kind"]))
            users, _ = folding.merge(
                store, shard, folding.page_starts(store, shard), new, store.summary
            )
            store.summary.shards.add(shard)
            sample.append(users.profiles()[: SAMPLE_USERS // len(self._shards)].levels)
            self._spool.put(shard, store.layout.pack(users))
        return Snapshot(store.summary.tree.points(), np.concatenate(sample))

    def write(self, model: Model) -> Iterator[Array]:
        """Label and store everyone. Yields each shard's histograms, by first segment."""
        store = self._store

        parts = ((self._spool.take(s), folding.page_starts(store, s)) for s in self._shards)
        store.counts = {}
        for shard, part in enumerate(shared_map(lambda part: self._label(model, *part), parts)):
            pages, profiles, histograms = part
            home = store.addresses.home(shard)
            store.counts[home] = recount(store.counts.get(home, {}), profiles[:0], profiles)
            pages.write(store.connection)
            yield histograms
        store.notes.sweep.shards_left = 0
        store.save_summary()

    def _label(self, model: Model, users: Users, starts: Array) -> tuple[Pages, Array, Array]:
        users.set_published(model.score(users.levels).rows)
        profiles = users.profiles()
        firsts = model.places(profiles.records["published"]["first"])
        return (
            Pages.of(users, starts, self._store.layout, self._store.addresses),
            profiles.records,
            model.geometry.histograms(profiles.levels, firsts, len(model.ids)),
        )
