import os
from pathlib import Path

import click

from cordstream.cli.options import Options, common


def checked_path(
    _context: click.Context, _option: click.Parameter, path: Path | None
) -> Path | None:
    """Refuse a report's path before any work is done. Only a web page may be overwritten."""
    if path is None:
        return None
    if (
        path.is_file()
        and path.stat().st_size
        and path.resolve().suffix.lower() not in (".html", ".htm")
    ):
        raise click.BadParameter(f"{path} exists and is not an .html file, so it is left as it is")
    if not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"{path.parent} is not a folder that can be written to")
    return path


REPORT_PATH = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("file", type=REPORT_PATH, callback=checked_path)
@common
def command(options: Options, file: Path) -> None:
    """Write the segments, the map and the models of any state to FILE, as one web page."""
    from cordstream.store import Reader
    from cordstream.web.report import write_report

    with Reader(options.state) as state:
        write_report(state, file)
