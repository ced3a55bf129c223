"""Files that list a lookalike's seeds, or a campaign's outcomes."""

import hashlib
from collections.abc import Iterator
from typing import Any

from cordstream.profiles.columns import trimmed
from cordstream.profiles.settings import InputSettings
from cordstream.profiles.words import column_for, fold, listed
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_SEEDS
from cordstream.transports.files.source import naming
from cordstream.transports.files.streams import Input
from cordstream.transports.files.tables import table_in

_ROWS_AT_ONCE = 20_000


def read_seeds(path: str, encoding: str) -> list[str]:
    """A table's column of user ids, or else a list with an id on each line."""
    seeds: dict[str, None] = {}
    with naming(path), (file := Input(path, encoding)).cleanup:
        table = table_in(file, InputSettings())
        if not (name := column_for("user", table.names)):
            if len(table.names) > 1:
                raise InputError(f"needs a column named `user`; it has {listed(table.names)}")
            table = table_in(file, InputSettings(header_rows=0))
            name = table.names[0]
        for chunk in table.chunks([name]):
            for line, reason in chunk.rejections[:1]:
                raise InputError(f"line {line}: {reason}")
            seeds |= dict.fromkeys(trimmed(chunk.columns[name]).to_pylist())
            if len(seeds) > MAX_SEEDS:
                raise InputError(f"has over {MAX_SEEDS:,} seeds")
    return [seed for seed in seeds if seed]


def read_outcomes(
    path: str, encoding: str
) -> Iterator[tuple[list[dict[str, Any]], list[int], list[Rejection]]]:
    """Messages, their lines, and the lines that could not be read.

    A row with no id is given one from the file's start and its line, so a file counts only once.
    """
    with naming(path), (file := Input(path, encoding)).cleanup:
        table, digest = (
            table_in(file, InputSettings()),
            hashlib.sha256(file.head(2**20)).hexdigest(),
        )
        ids = table.find("id") or column_for("id", table.names)
        user = column_for("user", [name for name in table.names if name != ids])
        campaign = table.find("campaign_id") or table.column("campaign", "the campaign")
        kind = table.find("kind") or table.find("type") or table.column("kind", "the outcome")
        names = [user or table.column("user", "the user"), campaign, kind, *filter(None, [ids])]
        for chunk in table.chunks(names):
            columns = (trimmed(chunk.columns[name]).to_pylist() for name in names)
            messages = [
                {"user": who, "campaign": which, "kind": fold(what)}
                | {"id": "".join(own) or f"{digest[:16]}:{line}"}
                for line, who, which, what, *own in zip(
                    chunk.places.tolist(), *columns, strict=True
                )
            ]
            for start in range(0, len(messages) or 1, _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                yield messages[part], chunk.places[part].tolist(), [] if start else chunk.rejections
