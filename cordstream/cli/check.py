import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json


@click.command()
@common
def command(options: Options) -> None:
    """Verify a state, running or not: the file, each record, and the summary against its users."""
    from cordstream.store import Reader
    from cordstream.store.checking import problems
    from cordstream.store.database import DamagedError

    with Reader(options.state) as state:
        found = problems(state)
    if options.json:
        print_json({"ok": not found, "problems": found})
    if found:
        raise DamagedError(options.state, "; ".join(found))
    if not options.json:
        click.echo(f"The state in {options.state} is sound.")
