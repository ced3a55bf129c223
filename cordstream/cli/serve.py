import click

from cordstream.cli.options import Options, common
from cordstream.cli.running import listen_option, make_service


@click.command()
@listen_option
@common
def command(options: Options, listen: str | None) -> None:
    """Run a read replica, which follows the workers and answers for every user."""
    make_service(options.state, options.config, listen, replica=True).run()
