"""Tables of levels: wide, with a column for each topic, and long, with a row for each level."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.cells import UNREADABLE, CellReader
from cordstream.profiles.columns import Chunk, Column, Sieve, as_text, distinct, mapped, trimmed
from cordstream.profiles.inference import MOST_CELLS, Guess, are_scores, guess_columns
from cordstream.profiles.times import MISSING, read_times
from cordstream.profiles.users import UserIndex, grown, numbered
from cordstream.profiles.words import Names, column_for, fold, listed
from cordstream.schema.batch import ProfileBatch, Rejection
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.limits import MAX_TOPICS
from cordstream.schema.topics import UNKNOWN, Topic
from cordstream.transports.files.limits import batch_rows
from cordstream.transports.files.source import Request, Source
from cordstream.transports.files.table import Table

_TOTALS = ("total", "totals", "total:", "grand total", "sum")


class _LevelSource(Source):
    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request)
        self._table, self._settings = table, request.config.input
        self.notes += table.notes

    def _chunks(self, names: Iterable[str | None]) -> Iterator[Chunk]:
        """The table's chunks, less a closing row of totals."""
        first = self._table.names[0]
        wanted = [name for name in dict.fromkeys([first, *names]) if name is not None]
        for chunk in self._table.chunks(wanted):
            if len(chunk) and fold(_cell(chunk.columns[first], len(chunk) - 1)) in _TOTALS:
                chunk.rejections.append(Rejection(int(chunk.places[-1]), "a row of totals"))
                chunk = chunk.where(chunk.places != chunk.places[-1])
            yield chunk

    def _cell_readers(self, samples: Iterable[Column]) -> list[CellReader]:
        """One for each topic. Unless the config says which hold scores, their first cells do."""
        given = self._settings.scores
        if given is None:
            pairs = zip(self.schema.topics, samples, strict=True)
            scored = [topic.name for topic, cells in pairs if _holds_scores(topic, cells)]
            if scored:
                self.notes.append(f"scores from 0 to 1, cut into equal bands: {listed(scored)}")
                everywhere = scored == self.schema.names
                self.findings.input["scores"] = everywhere or scored
        elif isinstance(given, bool):
            scored = self.schema.names if given else []
        else:
            scored = [Names(self.schema.names).require(name, "input.scores") for name in given]
        return [CellReader(t, self._settings.unknown, t.name in scored) for t in self.schema.topics]

    def _guess(self, tallies: dict[str, Counter[str]]) -> dict[str, Guess]:
        return guess_columns(tallies, self._settings.unknown, isinstance(self, LongSource))


class WideSource(_LevelSource):
    """A row is a profile. An empty cell is unknown."""

    keeps_labels = True

    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request, table)
        self._keep = request.keep and table.column(request.keep, "the labels")
        topics = request.schema.names if request.schema else []
        self._columns = [table.column(name, "that topic") for name in topics]
        spare = [name for name in table.names if name not in {*self._columns, self._keep}]
        self._id = self._id_column(spare)
        self._ts = next((name for name in spare if fold(name) == "ts"), None)
        spare = [name for name in spare if name not in (self._id, self._ts)]
        if request.schema:
            self.schema = request.schema
            self._note_spare(spare)
        else:
            self.schema = self._infer_schema(self._guess(self._tallies(spare)))
            self._columns = self.schema.names
        self._readers = self._cell_readers(table.sample.columns[name] for name in self._columns)
        self.numbered = self._id is None
        self.findings.input["id"] = self._id or False

    def _id_column(self, spare: list[str]) -> str | None:
        if (given := self._settings.id) is not None:
            return self._table.column(given, "input.id") if isinstance(given, str) else None
        name = column_for("user", spare)
        if name is None and self._table.names[0] in spare:
            name = self._table.names[0] if self._could_be_id(self._table.names[0]) else None
        self.notes.append(
            f"user ids are in {shorten(name)}"
            if name
            else "found no column of user ids, so the rows are numbered from 1 (input.id)"
        )
        return name

    def _could_be_id(self, name: str) -> bool:
        """Whether no cell repeats, and the column would make no topic."""
        cells = trimmed(self._table.sample.columns[name])
        if pc.count_distinct(cells).as_py() < len(cells):
            return False
        if self._request.schema or fold(name).endswith("id"):
            return True
        guess = guess_columns({name: Counter(cells[:MOST_CELLS].to_pylist())})[name]
        return guess.kind == "unordered" or guess.kind != "scores" and len(cells) > 7  # noqa: RUF021

    def _note_spare(self, spare: list[str]) -> None:
        for name in self._columns:
            if f"{name} (2)" in spare:
                raise InputError(f"several columns are named {shorten(name)}; rename all but one")
        if spare:
            self.notes.append(f"not in the schema: {listed(spare)}")

    def _tallies(self, names: list[str]) -> dict[str, Counter[str]]:
        """Over the whole file: a level may first turn up on its last row."""
        tallies: dict[str, Counter[str]] = {name: Counter() for name in names}
        for chunk in self._chunks(names):
            self._count(len(chunk), chunk.rejections)
            for name, tally in tallies.items():
                _add_cells(tally, chunk.columns[name])
        self._judge()
        self.accepted, self.rejected, self.rejections = 0, 0, []
        return tallies

    def _read(self) -> Iterator[ProfileBatch]:
        now = self._request.now_ms
        for chunk in self._chunks([self._id, self._ts, self._keep, *self._columns]):
            sieve = Sieve(chunk)
            ids = sieve.ids(chunk.columns[self._id]) if self._id else numbered(self._numbers(chunk))
            levels = np.empty((len(self.schema), len(chunk)), np.uint8)
            for ranks, reader, name in zip(levels, self._readers, self._columns, strict=True):
                ranks[:] = reader.ranks(chunk.columns[name])
                sieve.reject(ranks == UNREADABLE, partial(_fault, reader, chunk.columns[name]))
            ts = None
            if self._ts:
                ts = read_times(chunk.columns[self._ts], None, now, sieve)
                ts = np.where(ts == MISSING, now, ts)
            batch = ProfileBatch.of(ids, levels.T, now, ts)
            self._count(int(sieve.good.sum()), sieve.rejections)
            if self._keep and sieve.good.any():
                labels = trimmed(chunk.columns[self._keep]).filter(sieve.good)
                self.kept.append(labels.to_numpy(zero_copy_only=False))
            yield batch if sieve.good.all() else batch[sieve.good]

    def _numbers(self, chunk: Chunk) -> Array:
        """A rejected row keeps its number, so that mending it moves no other."""
        rejected = np.array(sorted(place for place, _ in chunk.rejections), np.int64)
        before = self.accepted + self.rejected + np.searchsorted(rejected, chunk.places)
        return np.asarray(before + np.arange(1, len(chunk) + 1))


class LongSource(_LevelSource):
    """A row is one user's level in one topic. The rows may come in any order; the last wins."""

    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request, table)
        found = long_columns(table)
        for key, name in found.items():
            if name is None:
                raise InputError(f"set input.{key} to one of the columns: {listed(table.names)}")
        self._names = [str(name) for name in found.values()]
        self.findings.input |= {"layout": "long", **found}
        self.schema = request.schema or self._infer_schema(self._guess(self._tallies()))
        self._known = Names(self.schema.names)
        self._readers = self._cell_readers(self._samples())
        self._others: set[str] = set()
        absent = "unknown" if self._settings.absent == "unknown" else "at its lowest level"
        self.notes.append(f"a topic with no row for a user is {absent} (input.absent)")

    def _tallies(self) -> dict[str, Counter[str]]:
        tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        spellings: dict[str, str] = {}
        for chunk in self._chunks(self._names):
            labels, which = distinct(trimmed(chunk.columns[self._names[1]]))
            for at, cells in _grouped(chunk.columns[self._names[2]], which):
                if label := labels[at].as_py():
                    _add_cells(tallies[spellings.setdefault(fold(label), label)], cells)
                if len(tallies) > MAX_TOPICS:
                    raise InputError(f"{shorten(self._names[1])} names over {MAX_TOPICS} topics")
        return dict(sorted(tallies.items(), key=lambda item: fold(item[0])))

    def _samples(self) -> list[Column]:
        """Topics may come one after another, so the first rows stand for them all."""
        return [self._table.sample.columns[self._names[2]]] * len(self.schema)

    def _topic(self, label: str) -> int:
        if (place := self._known.find(label)) is None and len(self._others) < MAX_TOPICS:
            self._others.add(label)
        return -1 if place is None else place

    def _read(self) -> Iterator[ProfileBatch]:
        index, stored = UserIndex(), np.zeros((0, len(self.schema)), np.uint8)
        absent = np.uint8(UNKNOWN if self._settings.absent == "unknown" else 0)
        for chunk in self._chunks(self._names):
            sieve = Sieve(chunk)
            ids, labels, cells = (chunk.columns[name] for name in self._names)
            users = sieve.ids(ids)
            sieve.reject(mapped(labels, lambda label: not label.strip(), bool), "no topic")
            topics = mapped(labels, self._topic, np.int32)
            wanted = sieve.good & (topics >= 0)
            ranks = np.zeros(len(chunk), np.uint8)
            for topic, rows in _grouped(np.flatnonzero(wanted), topics[wanted]):
                ranks[rows] = self._readers[topic].ranks(cells.take(rows))
            sieve.reject(ranks == UNREADABLE, partial(self._fault, topics, cells))
            self._count(int(sieve.good.sum()), sieve.rejections)
            ranks[ranks == UNREADABLE] = UNKNOWN
            rows = index.rows(users[wanted])
            stored = grown(stored, len(index))
            stored[rows, topics[wanted]] = ranks[wanted] ^ absent  # so that zero means absent
        if self._others:
            self.notes.append(f"not in the schema: {listed(sorted(self._others))}")
        everyone, size = index.ids(), batch_rows(len(self.schema))
        for start in range(0, len(index), size):
            part = slice(start, min(start + size, len(index)))
            yield ProfileBatch.of(everyone[part], stored[part] ^ absent, self._request.now_ms)

    def _fault(self, topics: Array, cells: Column, row: int) -> str:
        return _fault(self._readers[topics[row]], cells, row)


def long_columns(table: Table) -> dict[str, str | None]:
    """The columns for `input.id`, `input.topic` and `input.level`, where they can be told."""
    found: dict[str, str | None] = {}
    for key, role in (("id", "user"), ("topic", "topic"), ("level", "level")):
        given = getattr(table.settings, key)
        spare = [name for name in table.names if name not in found.values()]
        found[key] = table.column(given, f"input.{key}") if given else column_for(role, spare)
    return found


def _grouped(values: Column, groups: Array) -> Iterator[tuple[int, Column]]:
    order = np.argsort(
        groups.astype(np.int16 if groups.max(initial=0) < 2**15 else int), kind="stable"
    )
    values, sizes = values.take(order), np.bincount(groups)
    for group, end in zip(np.flatnonzero(sizes).tolist(), np.cumsum(sizes[sizes > 0]), strict=True):
        yield group, values[end - sizes[group] : end]


def _add_cells(tally: Counter[str], column: Column) -> None:
    if len(tally) < MOST_CELLS:
        cells, which = distinct(column)
        counts = np.bincount(which)[:MOST_CELLS].tolist()
        for cell, count in zip(cells[:MOST_CELLS].to_pylist(), counts, strict=True):
            tally[cell] += count


def _holds_scores(topic: Topic, column: Column) -> bool:
    if pa.types.is_integer(column.type):
        return False
    cells = distinct(column[:20_000])[0][:MOST_CELLS]
    return are_scores(cells.to_pylist()) and UNREADABLE in CellReader(topic).ranks(cells)


def _cell(column: Column, row: int) -> str:
    return str(as_text(column[row : row + 1])[0].as_py())


def _fault(reader: CellReader, column: Column, row: int) -> str:
    return reader.fault(_cell(column, row))
