import sys
from functools import partial

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import progress_bar
from cordstream.cli.reading import reading


@click.command()
@click.argument("files", nargs=-1, required=True)
@common
def command(options: Options, files: tuple[str, ...]) -> None:
    """Count click events or an access log into profiles, printed as JSON lines.

    FILES may be compressed, folders, or - for stdin. A table of levels is converted as it is.
    """
    from cordstream.wire.lines import profile_lines

    profiles = 0
    with reading(files, options.config, options.state) as source, progress_bar() as progress:
        source.watch = partial(progress, "Reading")
        for batch in source.batches():
            sys.stdout.buffer.write(
                profile_lines(source.schema, batch, options.config.consent.required)
            )
            profiles += len(batch)
    sys.stdout.buffer.flush()
    click.echo(f"{profiles:,} profiles from {source.accepted:,} {source.unit}", err=True)
