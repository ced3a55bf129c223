"""Finding users by their identities: in the journal, and else in the pages."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from cordstream.compiled import Array
from cordstream.records.packing import pick
from cordstream.records.record import make_absent
from cordstream.records.users import Layout, Users, text_sizes
from cordstream.schema.texts import Texts
from cordstream.store.database import to_json

_IN_JOURNAL = "SELECT seq, {} FROM journal WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY 1"
_IN_PAGES = (
    "SELECT address, {} FROM pages WHERE address IN "
    "(SELECT (SELECT max(address) FROM pages WHERE address <= value) FROM json_each(?)) ORDER BY 1"
)
_KEYS_AT_ONCE = 256  # so that their pages stay in the processor's cache


class Search:
    """Each journal row and each page is read once, however many of the users it holds."""

    def __init__(
        self, connection: sqlite3.Connection, layout: Layout, keys: Array, with_texts: bool
    ) -> None:
        self._connection, self._layout, self._keys = connection, layout, keys
        self._with_texts = with_texts
        self._records, self._missing = np.zeros(len(keys), layout.dtype), np.ones(len(keys), bool)
        self._texts: list[tuple[Array, Texts]] = []  # with their places

    def in_journal(self, seqs: Array) -> None:
        """A row that is gone has been folded, as have the earlier rows of its shard."""
        if len(places := np.flatnonzero(seqs >= 0)):
            self._look(_IN_JOURNAL, seqs, places)

    def in_pages(self, addresses: Array, strangers: Array | bool) -> None:
        self._look(_IN_PAGES, addresses, np.flatnonzero(self._missing & np.logical_not(strangers)))

    def records(self) -> Array:
        """A stranger's is ABSENT."""
        make_absent(self._records, self._missing)
        return self._records

    def users(self) -> Users:
        places = [np.flatnonzero(self._missing), *(places for places, _ in self._texts)]
        texts = [Texts.empty(len(places[0])), *(texts for _, texts in self._texts)]
        order = np.empty(len(self._keys), np.int64)
        order[np.concatenate(places)] = np.arange(len(order))
        return Users(self.records(), Texts.concatenate(texts)[order])

    def _look(self, query: str, numbers: Array, wanted: Array) -> None:
        for places, (row_numbers, blobs, *texts) in self._rows(query, numbers, wanted):
            which = np.searchsorted(row_numbers, numbers[places], "right") - 1
            records = Texts.of(self._layout.as_packed(blobs))
            starts = pick(records, which, self._keys.take(places), places, self._records)
            self._missing[places] = absent = starts < 0
            if texts and len(found := np.flatnonzero(~absent)):
                whole = Texts.of(texts[0])[which[found]]
                sizes = text_sizes(self._records, places[found])
                if (starts[found] + sizes > whole.sizes).any():
                    raise ValueError("records and ids do not match")
                self._texts.append((places[found], whole.part(starts[found], sizes).compact()))

    def _rows(self, query: str, numbers: Array, wanted: Array) -> Iterator[tuple[Array, Any]]:
        """Some places at a time, with the columns of the rows that may hold them."""
        query = query.format("records, ids" if self._with_texts else "records")
        if len(wanted) > _KEYS_AT_ONCE:
            wanted = wanted[np.argsort(numbers[wanted])]
        for start in range(0, len(wanted), _KEYS_AT_ONCE):
            places = wanted[start : start + _KEYS_AT_ONCE]
            listed = to_json(numbers[places].tolist())
            if rows := self._connection.execute(query, [listed]).fetchall():
                yield places, zip(*rows, strict=True)
