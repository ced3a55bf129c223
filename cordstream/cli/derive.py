"""`cordstream derive`: click events to profile messages."""

import sys
import time

import click

from cordstream.cli.options import Options, common


@click.command("derive")
@click.argument("file")
@common
def command(options: Options, file: str) -> None:
    """Count click events or an access log into profiles, printed as JSON lines.

    FILE may be compressed, or - for stdin. A table of levels is converted as it is.
    """
    from cordstream.transports.files import open_source
    from cordstream.wire.lines import profile_lines

    profiles = 0
    with open_source(file, options.config, time.time_ns() // 10**6) as source:
        for batch in source.batches():
            sys.stdout.buffer.write(profile_lines(source.schema, batch))
            profiles += len(batch)
    sys.stdout.buffer.flush()
    for line in source.report():
        click.echo(line, err=True)
    click.echo(f"{profiles:,} profiles from {source.accepted:,} {source.unit}", err=True)
