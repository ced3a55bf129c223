"""What the commands that read a FILE share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cordstream.cli.printing import plain
from cordstream.clock import wall_ms

if TYPE_CHECKING:
    from cordstream.config import Config
    from cordstream.schema.topics import Schema
    from cordstream.transports.files import Source


@contextmanager
def reading(
    file: str,
    config: "Config",
    state: Path | None,
    stored: "Schema | None" = None,
    keep: str | None = None,
) -> Iterator["Source"]:
    """Open a file, and afterwards print what was assumed of it and which rows were left out.

    If there is a state in the folder `state`, clicks become levels by its rule.
    """
    from cordstream.transports.files import open_source

    with open_source(file, config, wall_ms(), stored, keep, _max_views(state)) as source:
        yield source
    for line in source.report():
        click.echo(plain(line), err=True)


def _max_views(state: Path | None) -> int | None:
    if state is None or not state.is_dir():
        return None
    from cordstream.store import Reader
    from cordstream.store.database import exists

    if not exists(state):
        return None
    with Reader(state) as reader:
        return reader.stored_progress().max_views
