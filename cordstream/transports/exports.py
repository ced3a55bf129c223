"""Every user's membership as JSON lines, CSV or SQLite, a chunk at a time."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from msgspec.structs import replace

from cordstream.model.model import score
from cordstream.schema.memberships import WHOLE, Memberships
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
_FORMULA_STARTS = tuple("=+-@＝＋－＠'")  # noqa: RUF001 (spreadsheets take the wide forms too)


def _scored(state: Reader, tiers: bool) -> Iterator[tuple[list[str], Memberships]]:
    model = state.model  # one model throughout, even if the daemon publishes another
    if model and tiers:
        model = replace(model, publishes_tiers=True)
    return (
        (users.ids.strings(), score(model, users.levels, users.scaled_from))
        for users in state.scan()
    )


def _rows(users: list[str], scored: Memberships) -> Iterator[tuple[Any, ...]]:
    def pair(first: str, second: str, weight: str) -> Iterator[list[Any]]:
        for ids, weights in ((rows[first], rows[weight]), (rows[second], WHOLE - rows[weight])):
            yield np.ma.array(ids, mask=ids == 0).tolist()
            yield np.ma.array(weights / WHOLE, mask=ids == 0).tolist()

    rows = scored.rows
    segments, tiers = pair("first", "second", "weight"), pair("tier", "next_tier", "tier_weight")
    return zip(
        users, [scored.model] * len(users), *segments, rows["core"].tolist(), *tiers, strict=True
    )


def defused(text: str) -> str:
    """Text that no spreadsheet runs. One leading apostrophe is ours, so it can be taken off again.

    >>> defused("=1+1"), defused("u-1")
    ("'=1+1", 'u-1')
    """
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text[0] in "\t\r\n" else text


def write_text(state: Reader, kind: str, file: BinaryIO, tiers: bool) -> None:
    if kind == "jsonl":
        encode = msgspec.json.Encoder().encode_lines
        file.writelines(encode(to_messages(*chunk)) for chunk in _scored(state, tiers))
        return
    text = io.TextIOWrapper(file, "utf-8", newline="")
    # Quoting all text keeps an id in one cell even where the delimiter is taken to be another.
    text.write(",".join(COLUMNS) + "\r\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for users, scored in _scored(state, tiers=True):
        writer.writerows(_rows(list(map(defused, users)), scored))
    text.detach().flush()


def write_sqlite(state: Reader, path: Path) -> None:
    from sqlite_utils import Database

    database = Database(path)
    with database.atomic():
        database.create_table("memberships", COLUMNS)
        insert = f"INSERT INTO memberships VALUES ({', '.join('?' * len(COLUMNS))})"
        segments = database.create_table("segments", {"id": int, "name": str}, pk="id")
        if model := state.model:
            segments.insert_all(
                {"id": i, "name": state.catalogue.name(model, i)} for i in model.ids
            )
        for chunk in _scored(state, tiers=True):
            database.conn.executemany(insert, _rows(*chunk))
        database.table("memberships").create_index(["user"], unique=True)
    database.close()
