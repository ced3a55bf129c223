import sys
from pathlib import Path

import click

from cordstream.cli.options import Options, common
from cordstream.schema.errors import InputError


@click.command()
@click.option(
    "--format",
    "kind",
    type=click.Choice(["jsonl", "csv", "sqlite"]),
    default="jsonl",
    show_default=True,
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new file, readable by its owner only. Default: stdout, or memberships.db for sqlite.",
)
@click.option(
    "--tiers", is_flag=True, help="Add engagement tiers to jsonl; tables always have them."
)
@common
def command(options: Options, kind: str, output: Path | None, tiers: bool) -> None:
    """Write every user's membership."""
    from cordstream.store import Reader
    from cordstream.transports import exports

    with Reader(options.state) as state:
        if len(state.serving.served) < state.layout.homes:
            click.echo("This state holds only some users; a replica's holds them all.", err=True)
        output = output or (Path("memberships.db") if kind == "sqlite" else None)
        if output is None:
            exports.write_text(state, kind, sys.stdout.buffer, tiers)
            return
        if output.exists():
            raise InputError(f"{output} exists; remove it, or choose another --output")
        output.touch(0o600)
        try:
            if kind == "sqlite":
                exports.write_sqlite(state, output)
            else:
                with output.open("wb") as file:
                    exports.write_text(state, kind, file, tiers)
        except BaseException:
            output.unlink()
            raise
    click.echo(f"Wrote {output}.", err=True)
