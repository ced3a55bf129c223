from functools import partial
from typing import TYPE_CHECKING, cast

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json, progress_bar
from cordstream.cli.reading import reading
from cordstream.schema.errors import InputError

if TYPE_CHECKING:
    from cordstream.transports.files.clicks import ClickSource


@click.command()
@click.argument("files", nargs=-1, required=True)
@common
def command(options: Options, files: tuple[str, ...]) -> None:
    """Send FILES or folders (- is stdin) to the daemon, through Kafka.

    Where kafka.events is set, click events are sent as events, and add to each reader's history.
    """
    from cordstream.logs import configure_logs
    from cordstream.transports.producer import ProfileProducer, produce_events

    config = options.config
    if config.kafka is None:
        raise InputError("`produce` needs a [kafka] section in the config")
    configure_logs(config.log)
    with reading(files, config, options.state) as source, progress_bar() as progress:
        source.watch = partial(progress, "Sending")
        if source.has_events and config.kafka.events:
            if source.numbered:
                raise InputError("pseudonyms need events.key; `cordstream init` makes one")
            produce_events(config.kafka, source.schema, cast("ClickSource", source).events())
            sent, what = source.accepted, "events"
        else:
            with ProfileProducer(config, source.schema) as producer:
                for batch in source.batches():
                    producer.send_batch(batch)
            sent, what = producer.sent, f"profiles to {config.kafka.profiles}"
    if options.json:
        print_json({"sent": sent, "rejected": source.rejected})
    else:
        click.echo(f"Sent {sent:,} {what}.")
