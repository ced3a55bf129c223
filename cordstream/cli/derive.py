import sys

import click

from cordstream.cli.options import Options, common
from cordstream.cli.reading import reading


@click.command()
@click.argument("file")
@common
def command(options: Options, file: str) -> None:
    """Count click events or an access log into profiles, printed as JSON lines.

    FILE may be compressed, or - for stdin. A table of levels is converted as it is.
    """
    from cordstream.wire.lines import profile_lines

    profiles = 0
    with reading(file, options.config, options.state) as source:
        for batch in source.batches():
            sys.stdout.buffer.write(profile_lines(source.schema, batch))
            profiles += len(batch)
    sys.stdout.buffer.flush()
    click.echo(f"{profiles:,} profiles from {source.accepted:,} {source.unit}", err=True)
