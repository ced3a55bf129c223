from pathlib import Path

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@common
def command(options: Options, file: Path) -> None:
    """Copy a state, running or not, to FILE."""
    from cordstream.schema.errors import InputError
    from cordstream.store.backups import backup

    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    backup(options.state, file)
    if options.json:
        print_json({"backup": str(file), "bytes": file.stat().st_size})
    else:
        click.echo(f"Wrote {file}.")
