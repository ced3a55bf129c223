import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from cordstream.cli.options import Options, common
from cordstream.schema.errors import InputError

if TYPE_CHECKING:
    from cordstream.store import Reader
    from cordstream.transports.exports import Export

_DEFAULT_FILES = {"sqlite": Path("memberships.db"), "parquet": Path("memberships.parquet")}


@click.command()
@click.option(
    "--format",
    "kind",
    type=click.Choice(["jsonl", "csv", "sqlite", "parquet"]),
    default="jsonl",
    show_default=True,
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new file, readable by its owner only. Default: stdout, memberships.db or "
    "memberships.parquet.",
)
@click.option(
    "--tiers", is_flag=True, help="Add engagement tiers to jsonl; tables always have them."
)
@click.option("--levels", is_flag=True, help="Add each user's level in each topic.")
@common
def command(options: Options, kind: str, output: Path | None, tiers: bool, levels: bool) -> None:
    """Write every user's membership."""
    from cordstream.store import Reader
    from cordstream.transports import exports

    with Reader(options.state) as state:
        if len(state.serving.served) < state.layout.homes:
            click.echo("This state holds only some users; a replica's holds them all.", err=True)
        export = exports.Export(state, tiers or kind != "jsonl", levels)
        if (output := output or _DEFAULT_FILES.get(kind)) is None:
            _write(export, state, kind, sys.stdout.buffer)
            return
        if output.exists():
            raise InputError(f"{output} exists; remove it, or choose another --output")
        output.touch(0o600)
        try:
            if kind == "sqlite":
                exports.write_sqlite(export, output)
            else:
                with output.open("wb") as file:
                    _write(export, state, kind, file)
        except BaseException:
            output.unlink()
            raise
    click.echo(f"Wrote {output}.", err=True)


def _write(export: Export, state: Reader, kind: str, file: BinaryIO) -> None:
    from cordstream.transports import exports

    if kind == "parquet":
        from cordstream.transports.parquet_export import write_parquet  # it loads pyarrow

        write_parquet(export, file)
    elif kind == "csv":
        exports.write_csv(export, file)
    else:
        exports.write_json_lines(export, state, file)
