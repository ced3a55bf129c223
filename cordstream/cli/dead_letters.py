import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import plain, print_json
from cordstream.schema.errors import InputError


@click.command()
@click.option(
    "--from", "start", type=click.IntRange(0), default=0, help="The first letter's number."
)
@click.option(
    "--replay", is_flag=True, help="Send those that the config now accepts back to the input."
)
@common
def command(options: Options, start: int, replay: bool) -> None:
    """List the Kafka records that could not be read, or replay them."""
    from cordstream.logs import configure_logs
    from cordstream.transports.dead_letters import read_dead_letters, replay_dead_letters
    from cordstream.transports.kafka.clients import KafkaClients
    from cordstream.transports.kafka.names import TopicNames

    config = options.config
    if config.kafka is None:
        raise InputError("`dead-letters` needs a [kafka] section in the config")
    configure_logs(config.log)
    clients = KafkaClients(config.kafka)
    letters = read_dead_letters(clients, TopicNames(config.kafka), start)
    if replay:
        sent, left = replay_dead_letters(clients, config, letters)
        if options.json:
            print_json({"replayed": sent, "unreadable": left})
        else:
            click.echo(f"Replayed {sent:,}; {left:,} are still unreadable.")
        return
    for letter in letters:
        if options.json:  # the key and the value come out in base64
            print_json(letter._asdict())
        else:
            origin = f"{letter.topic}[{letter.partition}]@{letter.offset}"
            click.echo(plain(f"{letter.number:>6}  {origin}  {letter.reason}"))
