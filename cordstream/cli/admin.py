import time

import click
import msgspec

from cordstream.cli.options import Options, common
from cordstream.cli.printing import plain, print_json, print_table
from cordstream.commands import definitions as commands


@click.group()
def command() -> None:
    """Steer the daemon that is running on a state."""


def _send(options: Options, wanted: commands.Command) -> None:
    from cordstream.commands.channel import CommandClient

    answer = msgspec.to_builtins(CommandClient(options.state)(wanted)) or {}
    if options.json:
        print_json(answer)
    else:
        click.echo(plain(", ".join(f"{key} {value}" for key, value in answer.items())) or "Done.")


@command.command()
@common
def refine(options: Options) -> None:
    """Refine now, over all that has been accepted."""
    _send(options, commands.Refine())


@command.command()
@common
def models(options: Options) -> None:
    """List the kept models, and the segments that each began or ended."""
    from cordstream.store import Reader
    from cordstream.views.history import describe_history

    with Reader(options.state) as state:
        history = describe_history(state)
    if options.json:
        print_json(history)
        return
    rows = []
    for model in history.models:
        events = [f"{e.kind} {e.segment}" for e in history.lineage if e.model == model.model]
        created = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(model.created_ms / 1000))
        rows.append([model.model, created, model.segments, f"{model.cost:.3f}", ", ".join(events)])
    print_table(["model", "created (UTC)", "segments", "cost", "changes"], rows)
    click.echo(f"\nModel {history.model} is in use ({history.control}).")


@command.command()
@click.argument("version", type=click.IntRange(1, 2**31), required=False)
@common
def pin(options: Options, version: int | None) -> None:
    """Hold on to the model in use, or roll back to VERSION and hold on to that."""
    _send(options, commands.PinModel(version))


@command.command()
@common
def unpin(options: Options) -> None:
    """Let refinement, and the configured number of segments, take over again."""
    _send(options, commands.Unpin())


@command.command()
@click.argument("segment", type=click.IntRange(1, 2**31))
@click.argument("name", required=False)
@common
def rename(options: Options, segment: int, name: str | None) -> None:
    """Name a segment. Without NAME it gets its automatic name back."""
    _send(options, commands.RenameSegment(segment, name))


@command.command()
@click.argument("user")
@click.option("--suppress", is_flag=True, help="Also ignore their later profiles.")
@common
def erase(options: Options, user: str, suppress: bool) -> None:
    """Erase a user."""
    _send(options, commands.SuppressUser(user) if suppress else commands.EraseUser(user))


@command.command()
@click.argument("user")
@common
def allow(options: Options, user: str) -> None:
    """End a user's suppression."""
    _send(options, commands.AllowUser(user))


@command.command("resume-expiry")
@common
def resume_expiry(options: Options) -> None:
    """Declare the clock right, after a jump has paused expiry."""
    _send(options, commands.ResumeExpiry())
