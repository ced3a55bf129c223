import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json, progress_bar
from cordstream.cli.reading import reading
from cordstream.schema.errors import InputError


@click.command()
@click.argument("file")
@common
def command(options: Options, file: str) -> None:
    """Send the profiles of FILE (- is stdin) to the input topic."""
    from cordstream.logs import configure_logs
    from cordstream.transports.producer import ProfileProducer

    config = options.config
    if config.kafka is None:
        raise InputError("`produce` needs a [kafka] section in the config")
    configure_logs(config.log)
    with (
        reading(file, config, options.state) as source,
        ProfileProducer(config, source.schema) as producer,
        progress_bar() as progress,
    ):
        for batch in source.batches():
            producer.send_batch(batch)
            progress("Sending", source.progress)
    if options.json:
        print_json({"sent": producer.sent, "rejected": source.rejected})
    else:
        click.echo(f"Sent {producer.sent:,} profiles to {config.kafka.profiles}.")
