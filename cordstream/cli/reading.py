"""What the commands that read a FILE share."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    file: str, config: "Config", stored: "Schema | None" = None, keep: str | None = None
) -> Iterator["Source"]:
    """Open a file, and afterwards print what was assumed of it and which rows were left out."""
    from cordstream.transports.files import open_source

    with open_source(file, config, wall_ms(), stored, keep) as source:
        yield source
    for line in source.report():
        click.echo(plain(line), err=True)
