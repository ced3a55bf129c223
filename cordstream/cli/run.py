import click

from cordstream.cli.options import Options, common
from cordstream.cli.running import listen_option, make_service


@click.command()
@listen_option
@click.option(
    "--reattach",
    is_flag=True,
    help="Accept that Kafka has lost records or topics, or is another cluster: keep the stored "
    "users, read on from the oldest input left, and publish everyone again.",
)
@common
def command(options: Options, listen: str | None, reattach: bool) -> None:
    """Run the daemon. Without a [kafka] section, profiles arrive over HTTP only."""
    make_service(options.state, options.config, listen, reattach=reattach).run()
