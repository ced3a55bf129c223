import click

from cordstream.cli.options import Options, common, without_compiler
from cordstream.cli.printing import print_segments


@click.command()
@common
def command(options: Options) -> None:
    """List the segments of the model in use."""
    with without_compiler():
        from cordstream.store import Reader
        from cordstream.views.segments import describe_segments

        with Reader(options.state) as state:
            print_segments(describe_segments(state), options.json)
