"""Every user's membership as JSON lines, CSV, SQLite or Parquet, a chunk at a time."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from cordstream.audiences.matching import Scored
from cordstream.clock import wall_ms
from cordstream.model.model import score
from cordstream.records.users import Users
from cordstream.schema.memberships import WHOLE, Memberships
from cordstream.schema.topics import UNKNOWN
from cordstream.store.reader import Reader
from cordstream.wire.memberships import to_messages

COLUMNS = {
    "user": str,
    "model": int,
    **{f"{what}_{n}": kind for n in (1, 2) for what, kind in (("segment", int), ("weight", float))},
    "core": int,
    **{
        f"{what}_{n}": kind
        for n in (1, 2)
        for what, kind in (("tier", int), ("tier_weight", float))
    },
}
OF_PARQUET = ("segment_name_1", "segment_name_2", "audiences", "last_seen")
_FORMULA_STARTS = tuple("=+-@＝＋－＠'")  # noqa: RUF001 (spreadsheets take the wide forms too)


class Chunk(NamedTuple):
    users: Users
    scored: Memberships

    def numbers(self) -> dict[str, Any]:
        """The columns after `user`, as masked arrays."""
        rows = self.scored.rows

        def pair(first: str, second: str, weight: str) -> Iterator[Any]:
            for ids, weights in ((rows[first], rows[weight]), (rows[second], WHOLE - rows[weight])):
                yield np.ma.array(ids, mask=ids == 0)
                yield np.ma.array(weights / WHOLE, mask=ids == 0)

        segments, tiers = (
            pair("first", "second", "weight"),
            pair("tier", "next_tier", "tier_weight"),
        )
        columns = np.full(len(rows), self.scored.model), *segments, rows["core"], *tiers
        return dict(zip([*COLUMNS][1:], columns, strict=True))


class Export:
    """It keeps to one model and one set of audiences, even if the daemon publishes others."""

    def __init__(self, state: Reader, tiers: bool, levels: bool) -> None:
        self._state, self._model, self._matcher = state, state.model, state.matcher
        self._tiers, self.has_audiences = tiers, state.matcher is not None
        self.names = (
            {id: state.catalogue.name(state.model, id) for id in state.model.ids}
            if state.model
            else {}
        )
        self.topics = state.schema.topics if levels else ()
        taken = {*COLUMNS, *OF_PARQUET}
        self.topic_columns: list[str] = []
        for name in (topic.name for topic in self.topics):
            while name.lower() in taken:  # SQLite, like most warehouses, ignores letter case
                name = f"level_{name}"
            taken.add(name.lower())
            self.topic_columns.append(name)

    def chunks(self) -> Iterator[Chunk]:
        model = self._model
        model = replace(model, publishes_tiers=True) if model and self._tiers else model
        for users in filter(len, self._state.scan()):
            scored = score(model, users.levels, users.scaled_from)
            if self._matcher:
                lists = self._matcher.lists(Scored(users.records, scored.rows, wall_ms()))
                scored = Memberships(scored.model, scored.rows, lists)
            yield Chunk(users, scored)

    def header(self) -> dict[str, type]:
        kinds = (float if topic.numeric else str for topic in self.topics)
        audiences = {"audiences": str} if self.has_audiences else {}
        return COLUMNS | audiences | dict(zip(self.topic_columns, kinds, strict=True))

    def rows(self, spell: Any = str) -> Iterator[Iterator[tuple[Any, ...]]]:
        """For each chunk. Every text goes through `spell`, and audiences have spaces between."""
        scales = [np.full(UNKNOWN + 1, None, object) for _ in self.topics]
        for scale, topic in zip(scales, self.topics, strict=True):
            scale[: len(topic.levels)] = (
                topic.levels if topic.numeric else [*map(spell, topic.levels)]
            )
        for chunk in self.chunks():
            users, lists = chunk.users, chunk.scored.audiences
            columns = [
                map(spell, users.ids.strings()),
                *(c.tolist() for c in chunk.numbers().values()),
            ]
            columns += [[spell(" ".join(own)) for own in lists.tolist()]] if lists else []
            columns += (scale[ranks] for scale, ranks in zip(scales, users.levels.T, strict=False))
            yield zip(*columns, strict=True)


def defused(text: str) -> str:
    """Text that no spreadsheet runs. One leading apostrophe is ours, so it can be taken off again.

    >>> defused("=1+1"), defused("u-1")
    ("'=1+1", 'u-1')
    """
    runs = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if runs else text


def write_json_lines(export: Export, state: Reader, file: BinaryIO) -> None:
    encode = msgspec.json.Encoder().encode_lines
    for users, scored in export.chunks():
        messages: list[Any] = to_messages(users.ids.strings(), scored)
        if export.topics:
            pairs = zip(msgspec.to_builtins(messages), users.levels.tolist(), strict=True)
            messages = [one | {"levels": state.schema.describe(ranks)} for one, ranks in pairs]
        file.write(encode(messages))


def write_csv(export: Export, file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    csv.writer(text).writerow(map(defused, export.header()))
    # Quoting all text keeps an id in one cell even where the delimiter is taken to be another.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for rows in export.rows(defused):
        writer.writerows(rows)
    text.detach().flush()


def write_sqlite(export: Export, path: Path) -> None:
    from sqlite_utils import Database

    database, header = Database(path), export.header()
    with database.atomic():
        database.create_table("memberships", header)
        insert = f"INSERT INTO memberships VALUES ({', '.join('?' * len(header))})"
        segments = database.create_table("segments", {"id": int, "name": str}, pk="id")
        segments.insert_all({"id": id, "name": name} for id, name in export.names.items())
        for rows in export.rows():
            database.conn.executemany(insert, rows)
        database.table("memberships").create_index(["user"], unique=True)
    database.close()
