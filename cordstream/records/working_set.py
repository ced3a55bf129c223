"""The readers in hand: their records, fetched when first named, and their views."""

from collections.abc import Callable

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.users import grown
from cordstream.records import tails
from cordstream.records.keys import KeyIndex, identities_of
from cordstream.records.precedence import STANDING, standings
from cordstream.records.record import ABSENT, ALIAS, ARCHIVE, LOGIN, is_kind, is_profile
from cordstream.records.users import Layout, Users
from cordstream.records.view_log import ViewLog
from cordstream.schema.batch import PROFILE
from cordstream.schema.texts import Texts

Fetch = Callable[[Array], Users]
"""Gives identities' stored records with their texts. A stranger's is ABSENT."""


class WorkingSet:
    """Each array has a row for each reader, and may have spare ones after them."""

    _ARRAYS = (
        "records",
        "standing",
        "latest",
        "counts",
        "has_profile",
        "changed",
        "_loaded",
        "_spans",
    )

    def __init__(self, layout: Layout, fetch: Fetch | None) -> None:
        self.layout, self._fetch, self.size, self.log = layout, fetch, 0, ViewLog()
        self.records = np.zeros(0, layout.dtype)  # as stored, but for flags, levels and archives
        self.standing = np.zeros(0, STANDING)  # whose kind is PROFILE for an alias or a login too
        self.latest, self.counts = (
            np.zeros(0, np.int64),
            np.zeros((0, len(layout.schema)), np.float32),
        )
        self.has_profile, self.changed = np.zeros((2, 0), bool)
        self._loaded = np.zeros(0, np.int64)  # how many of the newest archives are in the log
        self._spans, self._names = np.zeros((0, 2), np.int64), np.zeros(0, np.uint8)
        self._index, self._name_bytes = KeyIndex(0), 0
        self._dropped: list[Array] = []  # the identities of archives

    def rows(self, users: Texts) -> tuple[Array, Users | None]:
        """Each id's row; and the stored records of those that were added, which are the last."""
        keys, stand_ins = tails.addressed(self.layout, users)
        rows, stored = self._index.get(keys), None
        if len(new := np.flatnonzero(rows < 0)):
            wanted = keys.take(new)
            firsts = len(new) - 1 - KeyIndex.of_rows(wanted[::-1].copy()).get(wanted)
            kept = firsts == np.arange(len(new))
            rows[new] = self.size + (np.cumsum(kept) - 1)[firsts]
            stored = self._add(wanted.compress(kept))
        if len(nameless := np.flatnonzero((self._spans[rows, 1] == 0) & ~stand_ins)):
            self._name(rows[nameless], users[nameless])
        return rows, stored

    def _add(self, keys: Array) -> Users:
        stored = self._fetch(keys) if self._fetch else tails.bare(self.layout, keys, ABSENT)
        records, new = stored.records, slice(self.size, self.size + len(keys))
        records["key"], records["check"], self.size = keys["key"], keys["check"], new.stop
        for name in self._ARRAYS:
            setattr(self, name, grown(getattr(self, name), self.size))
        rows = np.arange(new.start, new.stop)
        self.records[new].view(np.uint8)[:] = records.view(np.uint8)
        if self.size > self._index.room:
            self._index = KeyIndex(3 * self.size).put(
                identities_of(self.records[: new.start]), np.arange(new.start)
            )
        self._index.put(keys, rows)
        self.standing["kind"][new] = ABSENT
        if self._fetch:
            self.standing[new], self.has_profile[new] = standings(records), is_profile(records)
            self.standing["kind"][rows[is_kind(records, ALIAS, LOGIN)]] = PROFILE
            self.latest[new], self.counts[new] = (
                records["counters"][f] for f in ("latest", "counts")
            )
            self._name(rows, stored.ids)
            views, counts = tails.views_of(stored)
            self.log.add(rows.repeat(counts), views, stored=True)
        return stored

    def _name(self, rows: Array, ids: Texts) -> None:
        self._spans[rows, 0] = np.arange(len(rows))  # so that a row that comes twice is kept once
        once = self._spans[rows, 0] == np.arange(len(rows))
        packed, start = ids[once].packed(), self._name_bytes
        self._name_bytes += len(packed)
        self._names = grown(self._names, self._name_bytes)
        self._names[start : self._name_bytes], sizes = packed, ids.sizes[once]
        self._spans[rows[once]] = np.column_stack([start + np.cumsum(sizes) - sizes, sizes])

    def ids(self, rows: Array) -> Texts:
        data = np.frombuffer(self._names.data.toreadonly(), np.uint8)
        return Texts(data, self._spans[rows, 0], self._spans[rows, 1])

    def load_archives(self, rows: Array, most: int = tails.MOST_ARCHIVES) -> None:
        """Bring so many of each of these readers' newest archives into the log."""
        written = self.records["counters"]["archives"]
        rows = np.unique(rows[self._loaded[rows] < np.minimum(written[rows], most)])
        if len(rows) and self._fetch:
            ends, wanted = written[rows].astype(np.int64), np.minimum(written[rows], most)
            keys, whose = tails.archives_of(
                self.records[rows], ends - wanted, ends - self._loaded[rows]
            )
            views, counts = tails.views_of(self._fetch(keys))
            self.log.add(rows[whose].repeat(counts), views, archived=True, stored=True)
            self._loaded[rows] = wanted

    def clear(self, rows: Array) -> None:
        """Forget these readers' profiles and views."""
        if len(rows):
            self._dropped.append(tails.all_archives(self.records[rows]))
            self.log.clear(rows)
            self.records["counters"][rows], self.records["levels"][rows] = 0, 0
            self.records["scaled_from"][rows] = self._loaded[rows] = 0
            self.latest[rows], self.counts[rows] = 0, 0
            self.has_profile[rows], self.changed[rows] = False, True

    def dropped_archives(self) -> Users:
        keys = np.concatenate([identities_of(self.records[:0]), *self._dropped])
        return tails.bare(self.layout, keys, ABSENT)

    def with_views(self, rows: Array, records: Array, links: Texts) -> Users:
        """These readers' new records with their tails, and the archives that have filled up."""
        views, counts = self.log.of(rows, archived_too=False)
        full, counters = counts // tails.ARCHIVE_VIEWS, records["counters"]
        whose = np.repeat(np.arange(len(rows)), counts)
        places = np.arange(len(views)) - (np.cumsum(counts) - counts)[whose]
        leaves = places < (full * tails.ARCHIVE_VIEWS)[whose]
        written = counters["archives"].astype(np.int64)
        archives = tails.bare(
            self.layout, tails.archives_of(records, written, written + full)[0], ARCHIVE
        )
        sizes = np.full(len(archives), tails.ARCHIVE_VIEWS)
        archived_ms = counters["archived_ms"].copy()
        np.maximum.at(archived_ms, whose[leaves], views["ts"][leaves])
        counters["archives"], counters["archived_ms"] = written + full, archived_ms
        staying = views.compress(~leaves), counts % tails.ARCHIVE_VIEWS
        return Users.concatenate(
            [
                tails.with_tails(records, self.ids(rows), *staying, links),
                tails.with_tails(
                    archives.records, archives.texts, views.compress(leaves), sizes, archives.texts
                ),
            ]
        )
