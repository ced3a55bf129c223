import click

from cordstream.cli.options import Options, common


@click.command()
@click.argument("url")
@click.option(
    "--listen", metavar="HOST:PORT", help="For probes and metrics. Default: mirror.listen."
)
@common
def command(options: Options, url: str, listen: str | None) -> None:
    """Keep each user's membership in Redis or Valkey, under the key cordstream:USER.

    URL is redis://HOST:PORT, or rediss:// for TLS. For a cluster, name any of its nodes.
    """
    from cordstream.logs import configure_logs
    from cordstream.mirror.service import Mirror

    configure_logs(options.config.log)
    Mirror(options.config, url).run(listen)
