"""Long tables: a row for each user's level in each topic."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.cells import UNREADABLE
from cordstream.profiles.columns import Column, Sieve, distinct, mapped, trimmed
from cordstream.profiles.consent import REFUSED
from cordstream.profiles.inference import guess_columns
from cordstream.profiles.users import UserIndex, grown
from cordstream.profiles.words import Names, column_for, fold, listed
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.limits import MAX_TOPICS
from cordstream.schema.topics import UNKNOWN
from cordstream.transports.files.levels import LevelSource, add_cells, cell_fault, count_cells
from cordstream.transports.files.limits import batch_rows
from cordstream.transports.files.source import Request
from cordstream.transports.files.table import Table


class LongSource(LevelSource):
    """A row is one user's level in one topic. The rows may come in any order; the last wins."""

    def __init__(self, request: Request, table: Table) -> None:
        super().__init__(request, table)
        found = long_columns(table)
        for key, name in found.items():
            if name is None:
                raise InputError(f"set input.{key} to one of the columns: {listed(table.names)}")
        self._names = [str(name) for name in found.values()]
        self.findings.input |= {"layout": "long", **found}
        self.schema = request.schema or self._infer_schema(
            guess_columns(self._tallies(), self._settings.unknown, keep_constant=True)
        )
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
                    add_cells(tallies[spellings.setdefault(fold(label), label)], count_cells(cells))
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
        seen, signals = set(), np.zeros(0, np.uint8)
        for chunk in self._chunks(self._names):
            sieve = Sieve(chunk)
            ids, labels, cells = (chunk.columns[name] for name in self._names)
            users = sieve.ids(ids)
            sieve.reject(mapped(labels, lambda label: not label.strip(), bool), "no topic")
            topics = mapped(labels, self._topic, np.int32)
            own = self._signals(chunk)
            wanted = sieve.good & (topics >= 0)
            named = wanted | sieve.good & (own == REFUSED)
            ranks = np.zeros(len(chunk), np.uint8)
            for topic, rows in _grouped(np.flatnonzero(wanted), topics[wanted]):
                seen.add(topic)
                ranks[rows] = self._readers[topic].ranks(cells.take(rows))
            sieve.reject(ranks == UNREADABLE, partial(self._fault, topics, cells))
            self._count(int(sieve.good.sum()), sieve.rejections)
            ranks[ranks == UNREADABLE] = UNKNOWN
            rows = index.rows(users[named])
            stored, signals = grown(stored, len(index)), grown(signals, len(index))
            np.maximum.at(signals, rows, own[named])
            rows = rows[wanted[named]]
            stored[rows, topics[wanted]] = ranks[wanted] ^ absent  # so that zero means absent
        if unseen := [name for at, name in enumerate(self.schema.names) if at not in seen]:
            self.notes.append(f"no row has the topic {listed(unseen)}")
        if self._others:
            self.notes.append(f"not in the schema: {listed(sorted(self._others))}")
        everyone, size = index.ids(), batch_rows(len(self.schema))
        for start in range(0, len(index), size):
            part = slice(start, min(start + size, len(index)))
            batch = ProfileBatch.of(everyone[part], stored[part] ^ absent, self._request.now_ms)
            yield batch[self._heed(batch, signals[part])]

    def _fault(self, topics: Array, cells: Column, row: int) -> str:
        return cell_fault(self._readers[topics[row]], cells, row)


def long_columns(table: Table) -> dict[str, str | None]:
    """The columns for `input.id`, `input.topic` and `input.level`, where they can be told."""
    found: dict[str, str | None] = {}
    for key, role in (("id", "user"), ("topic", "topic"), ("level", "level")):
        given = getattr(table.settings, key)
        spare = [name for name in table.names if name not in found.values()]
        found[key] = table.column(given, f"input.{key}") if given else column_for(role, spare)
    spare = [name for name in table.names if name not in found.values()]
    if found["level"] is None and len(spare) == 1 and not column_for("time", spare):
        found["level"] = spare[0]
    return found


def _grouped(values: Column, groups: Array) -> Iterator[tuple[int, Column]]:
    order = np.argsort(
        groups.astype(np.int16 if groups.max(initial=0) < 2**15 else int), kind="stable"
    )
    values, sizes = values.take(order), np.bincount(groups)
    for group, end in zip(np.flatnonzero(sizes).tolist(), np.cumsum(sizes[sizes > 0]), strict=True):
        yield group, values[end - sizes[group] : end]
