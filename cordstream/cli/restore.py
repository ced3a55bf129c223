from pathlib import Path

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace a state even if its erasures cannot be kept.")
@common
def command(options: Options, file: Path, force: bool) -> None:
    """Replace a stopped state by the backup FILE. Users erased since then stay erased."""
    from cordstream.store.backups import restore

    erased = restore(options.state, file, force)
    if options.json:
        print_json({"restored": str(file), "erasures_applied": erased})
    else:
        click.echo(f"Restored {file} to {options.state}, and applied {erased:,} later erasures.")
