"""Wide tables: a row for each user and a column for each topic."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from cordstream.compiled import Array
from cordstream.compiled.cores import shared_map
from cordstream.profiles.cells import UNREADABLE, TickReader
from cordstream.profiles.columns import Chunk, Sieve, trimmed
from cordstream.profiles.consent import REFUSED
from cordstream.profiles.inference import MOST_CELLS, Guess, guess_columns
from cordstream.profiles.surveys import TICK_LEVELS, find_ticks, notes_on_responses
from cordstream.profiles.times import MISSING, read_times
from cordstream.profiles.users import numbered
from cordstream.profiles.words import Names, column_for, fold, listed, squeeze
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.topics import Schema
from cordstream.transports.files.levels import LevelSource, add_cells, cell_fault, count_cells
from cordstream.transports.files.source import Request
from cordstream.transports.files.table import Table

_REMEMBERED_BYTES = 128 * 2**20  # a smaller table is parsed only once, even to infer its schema
_FEW_ROWS = 7  # so few may all differ in a rating


class WideSource(LevelSource):
    """A row is a profile. An empty cell is unknown."""

    keeps_labels = True

    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request, table)
        self._remembered: list[Chunk] = []
        self._keep = request.keep and table.column(request.keep, "the labels")
        self._ticks = self._given_ticks(request.schema) if request.schema else {}
        topics = request.schema.names if request.schema else []
        self._columns = [table.column(self._ticks.get(name, name), "that topic") for name in topics]
        taken = {*self._columns, self._keep, *self._consent.names()}
        spare = [name for name in table.names if name not in taken]
        self._id = self._id_column(spare)
        self._ts = next((name for name in spare if fold(name) == "ts"), None)
        spare = [name for name in spare if name not in (self._id, self._ts)]
        if request.schema:
            self.schema = request.schema
            self._note_spare(spare)
        else:
            self.schema = self._infer_schema(self._guesses(spare))
            self._columns = [self._ticks.get(name, name) for name in self.schema.names]
        readers = self._cell_readers(table.sample.columns[name] for name in self._columns)
        self._readers = [
            TickReader(topic, self._ticks[topic.name]) if topic.name in self._ticks else reader
            for topic, reader in zip(self.schema.topics, readers, strict=True)
        ]
        self.numbered = self._id is None
        self.findings.input["id"] = self._id or False

    def _guesses(self, names: list[str]) -> dict[str, Guess]:
        if notes := [name for name in notes_on_responses(self._table.names) if name in names]:
            self.notes.append(f"left out as no answers: {listed(notes)}")
        tallies = self._tallies([name for name in names if name not in notes])
        guesses = guess_columns(tallies, self._settings.unknown)
        scaled = {name: len(g.levels) > 1 and g.kind != "unordered" for name, g in guesses.items()}
        given = self._settings.ticks
        self._ticks = find_ticks(tallies, scaled) if given is None else given
        if self._ticks:
            self.notes.append(f"tick boxes, in which an empty cell is no: {listed(self._ticks)}")
            self.findings.input["ticks"] = self._ticks
        topics: dict[str, Guess] = {}
        for name, guess in guesses.items():
            boxes = [topic for topic, column in self._ticks.items() if column == name]
            topics |= dict.fromkeys(boxes, Guess([*TICK_LEVELS], "ticks")) or {name: guess}
        return topics

    def _given_ticks(self, schema: Schema) -> dict[str, str]:
        """Unless the config says which topics are tick boxes, the first rows do."""
        if self._settings.ticks is not None:
            return self._settings.ticks
        binary = Names([topic.name for topic in schema.topics if topic.levels == TICK_LEVELS])
        columns = self._table.sample.columns if binary.names else {}
        tallies = {name: count_cells(column) for name, column in columns.items()}
        words = {
            name: bool(set(map(fold, tally)) & {*TICK_LEVELS}) for name, tally in tallies.items()
        }
        found = (
            (binary.find(box), box, column) for box, column in find_ticks(tallies, words).items()
        )
        return {
            binary.names[at]: binary.names[at] if box == column else column
            for at, box, column in found
            if at is not None
        }

    def _id_column(self, spare: list[str]) -> str | None:
        if (given := self._settings.id) is not None:
            return self._table.column(given, "input.id") if isinstance(given, str) else None
        # "Device" or "customer" may as well be a question, and then its cells repeat.
        named = [name for name in spare if column_for("user", [name])]
        sure = [n for n in named if squeeze(n).endswith(("id", "user")) or self._table.is_key(n)]
        name, first = column_for("user", sure), self._table.names[0]
        undated = first not in notes_on_responses(self._table.names)
        if name is None and first in spare and undated and self._could_be_id(first):
            name = first
        if name is None:
            self.notes.append("found no column of ids, so the rows are numbered from 1 (input.id)")
        elif self._table.is_key(name, share=1):
            self.notes.append(f"user ids are in {shorten(name)}")
        else:
            self.notes.append(f"user ids are in {shorten(name)}; where one repeats, the last wins")
        return name

    def _could_be_id(self, name: str) -> bool:
        """Whether no cell repeats, and the column would make no topic."""
        if not self._table.is_key(name, share=1):
            return False
        if self._request.schema or fold(name).endswith("id"):
            return True
        cells = trimmed(self._table.sample.columns[name])[:MOST_CELLS].to_pylist()
        kind = guess_columns({name: Counter(cells)})[name].kind
        return kind in ("", "unordered") or (kind != "scores" and len(cells) > _FEW_ROWS)

    def _note_spare(self, spare: list[str]) -> None:
        for name in self._columns:
            if f"{name} (2)" in spare:
                raise InputError(f"several columns are named {shorten(name)}; rename all but one")
        if spare:
            self.notes.append(f"not in the schema: {listed(spare)}")

    def _tallies(self, names: list[str]) -> dict[str, Counter[str]]:
        """Over the whole file: a level may first turn up on its last row."""
        tallies: dict[str, Counter[str]] = {name: Counter() for name in names}
        remembered: list[Chunk] = []
        room = _REMEMBERED_BYTES
        chunks = self._chunks([self._id, self._ts, self._keep, *names])

        def tally(chunk: Chunk) -> tuple[Chunk, list[Counter[str]]]:
            chunk = chunk.coded(names)
            return chunk, [count_cells(chunk.columns[name]) for name in names]

        for chunk, counts in shared_map(tally, chunks):
            self._count(len(chunk), chunk.rejections)
            for name, cells in zip(names, counts, strict=True):
                add_cells(tallies[name], cells)
            room -= sum(column.nbytes for column in chunk.columns.values())
            remembered = [*remembered, chunk] if room > 0 else []
        self._remembered = remembered
        self._judge()
        self.accepted, self.rejected, self.rejections = 0, 0, []
        return tallies

    def _coded_chunks(self) -> Iterator[Chunk]:
        if not self._remembered:
            yield from self._chunks([self._id, self._ts, self._keep, *self._columns])
        while self._remembered:
            yield self._remembered.pop(0)

    def _read(self) -> Iterator[ProfileBatch]:
        now = self._request.now_ms
        for chunk in self._coded_chunks():
            sieve, signals = Sieve(chunk), self._signals(chunk)
            ids = sieve.ids(chunk.columns[self._id]) if self._id else numbered(self._numbers(chunk))
            levels = np.empty((len(self.schema), len(chunk)), np.uint8)
            for ranks, reader, name in zip(levels, self._readers, self._columns, strict=True):
                ranks[:] = reader.ranks(chunk.columns[name])
                unreadable = (ranks == UNREADABLE) & (signals != REFUSED)
                sieve.reject(unreadable, partial(cell_fault, reader, chunk.columns[name]))
            ts = None
            if self._ts:
                ts = read_times(chunk.columns[self._ts], None, now, sieve)
                ts = np.where(ts == MISSING, now, ts)
            batch = ProfileBatch.of(ids, levels.T, now, ts)
            self._count(int(sieve.good.sum()), sieve.rejections)
            good = sieve.good & self._heed(batch, signals, dated=ts is not None)
            if self._keep and good.any():
                labels = trimmed(chunk.columns[self._keep]).filter(good)
                self.kept.append(labels.to_numpy(zero_copy_only=False))
            yield batch if good.all() else batch[good]

    def _numbers(self, chunk: Chunk) -> Array:
        """A rejected row keeps its number, so that mending it moves no other."""
        rejected = np.array(sorted(place for place, _ in chunk.rejections), np.int64)
        before = self.accepted + self.rejected + np.searchsorted(rejected, chunk.places)
        return np.asarray(before + np.arange(1, len(chunk) + 1))
