"""What wide and long tables of levels share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.cells import UNREADABLE, CellReader
from cordstream.profiles.columns import Chunk, Column, as_text, distinct
from cordstream.profiles.consent import NO_SIGNAL, REFUSED
from cordstream.profiles.inference import MOST_CELLS, are_scores
from cordstream.profiles.signals import read_signals, signal_columns
from cordstream.profiles.words import Names, fold, is_unknown, listed, number
from cordstream.schema.batch import ERASE, REFUSE, ProfileBatch, Rejection
from cordstream.schema.topics import Topic
from cordstream.transports.files.source import Request, Source
from cordstream.transports.files.table import Table

_TOTALS = ("total", "totals", "total:", "grand total", "sum")


class LevelSource(Source):
    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request)
        self._table, self._settings = table, request.config.input
        self.notes += table.notes
        topics = Names(request.schema.names if request.schema else [])
        spare = [name for name in table.names if topics.find(name) is None and name != request.keep]
        self._consent = signal_columns(table.sample, spare)
        self.reads_consent = "consent" in self._consent
        if self._consent.roles:
            self.notes.append(f"users who refuse in {listed(self._consent.names())} are erased")

    def _signals(self, chunk: Chunk) -> Array:
        return read_signals(self._consent, chunk, ())

    def _heed(self, batch: ProfileBatch, signals: Array, dated: bool = False) -> Array:
        """Turn refusals into erasures, and tell which rows count, as it goes for messages."""
        batch.kinds[signals == REFUSED] = REFUSE if dated else ERASE
        batch.levels[signals == REFUSED] = 0
        return np.asarray((signals != NO_SIGNAL) | (not self._request.config.consent.required))

    def _chunks(self, names: Iterable[str | None]) -> Iterator[Chunk]:
        """The table's chunks, less a closing row of totals."""
        first = self._table.names[0]
        wanted = [
            name
            for name in dict.fromkeys([first, *names, *self._consent.names()])
            if name is not None
        ]
        for chunk in self._table.chunks(wanted):
            if len(chunk) and fold(_cell(chunk.columns[first], len(chunk) - 1)) in _TOTALS:
                chunk.rejections.append(Rejection(int(chunk.places[-1]), "a row of totals"))
                chunk = chunk.where(chunk.places != chunk.places[-1])
            yield chunk

    def _cell_readers(self, samples: Iterable[Column]) -> list[CellReader]:
        """One for each topic. Unless the config says which hold scores, their first cells do."""
        given = self._settings.scores
        if given is None:
            scored = _scored(self.schema.topics, samples)
            if scored:
                self.notes.append(f"scores from 0 to 1, cut into equal bands: {listed(scored)}")
                everywhere = scored == self.schema.names
                self.findings.input["scores"] = everywhere or scored
        elif isinstance(given, bool):
            scored = self.schema.names if given else []
        else:
            scored = [Names(self.schema.names).require(name, "input.scores") for name in given]
        return [CellReader(t, self._settings.unknown, t.name in scored) for t in self.schema.topics]


def count_cells(column: Column) -> Counter[str]:
    cells, which = distinct(column)
    counts = np.bincount(which)[:MOST_CELLS].tolist()
    return Counter(dict(zip(cells[:MOST_CELLS].to_pylist(), counts, strict=True)))


def add_cells(tally: Counter[str], cells: Counter[str]) -> None:
    if len(tally) < MOST_CELLS:
        tally.update(cells)


def _scored(topics: Sequence[Topic], samples: Iterable[Column]) -> list[str]:
    """The topics with fractions that are no level, and beside them those with only 0 and 1."""
    sure, possible = set(), []
    for topic, column in zip(topics, samples, strict=True):
        cells = distinct(column[:20_000])[0][:MOST_CELLS]
        known = [cell for cell in map(fold, cells.to_pylist()) if not is_unknown(cell)]
        if are_scores(known) and UNREADABLE in CellReader(topic).ranks(cells):
            sure.add(topic.levels)
            possible.append(topic)
        elif known and not topic.numeric and all(number(cell) in (0, 1) for cell in known):
            possible.append(topic)
    return [topic.name for topic in possible if topic.levels in sure]


def _cell(column: Column, row: int) -> str:
    return str(as_text(column[row : row + 1])[0].as_py())


def cell_fault(reader: CellReader, column: Column, row: int) -> str:
    return reader.fault(_cell(column, row))
