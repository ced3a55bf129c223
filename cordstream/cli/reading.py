"""What the commands that read FILES share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cordstream.cli.printing import plain
from cordstream.clock import wall_ms

if TYPE_CHECKING:
    from cordstream.config import Config
    from cordstream.profiles.settings import CountingSettings
    from cordstream.schema.topics import Schema
    from cordstream.transports.files import Source


@contextmanager
def reading(
    files: str | Sequence[str],
    config: Config,
    state: Path | None,
    stored: Schema | None = None,
    keep: str | None = None,
) -> Iterator[Source]:
    """Open files, and afterwards print what was assumed of them and which rows were left out.

    If there is a state in the folder `state`, clicks become levels by its rule.
    """
    from cordstream.transports.files import open_source

    with open_source(files, config, wall_ms(), stored, keep, _counting(state)) as source:
        yield source
    for line in source.report():
        click.echo(plain(line), err=True)


def _counting(state: Path | None) -> CountingSettings | None:
    if state is None or not state.is_dir():
        return None
    from cordstream.store import Reader
    from cordstream.store.database import exists

    if not exists(state):
        return None
    with Reader(state) as reader:
        return reader.stored_progress().counting
