import json
import os

import click

from cordstream.cli.options import Options, common
from cordstream.cli.reading import reading


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--encoding", help="Of a text file that is not UTF-8, such as cp1252.")
@click.option("--table", help="The SQLite table or the xlsx sheet to read.")
@click.option(
    "--layout",
    type=click.Choice(["wide", "long", "events"]),
    help="What a row is, if the file does not show it.",
)
@common
def command(options: Options, files: tuple[str, ...], **given: str | None) -> None:
    """Print a commented config for FILES: their user ids, topics and scales.

    Each is a table, click events, a log or a folder; it may be compressed, or - for stdin. With
    --config, that file's [input] and [events] guide the reading and are carried over.
    """
    import tomllib

    from msgspec.structs import replace

    from cordstream.config import parse_config
    from cordstream.transports.files.template import config_text

    # A cordstream.toml that happens to be here describes some other file.
    config = options.config if options.config_path else parse_config("", os.environ)
    chosen = {key: value for key, value in given.items() if value is not None}
    config = replace(config, schema=None, input=replace(config.input, **chosen))
    with reading(files, config, state=None) as source:
        if config.events and config.events.quantiles is not None:
            for _ in source.batches():  # the edges come from the whole audience
                pass
        text = config_text(source, config)
    result = json.dumps(tomllib.loads(text)) + "\n" if options.json else text
    click.echo(result.encode(), nl=False)  # TOML is UTF-8, whatever the locale
