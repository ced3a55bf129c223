import time
from typing import Any

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import plain, print_json, print_table


@click.group()
def command() -> None:
    """Steer the daemon that is running on a state."""


def _order(options: Options, action: str, **arguments: Any) -> None:
    from cordstream.web.calls import Caller

    result = Caller(options.state)(action, **arguments) or {}
    if options.json:
        print_json(result)
    else:
        click.echo(plain(", ".join(f"{key} {value}" for key, value in result.items())) or "Done.")


@command.command()
@common
def refine(options: Options) -> None:
    """Refine now, over all that has been accepted."""
    _order(options, "refine")


@command.command()
@common
def models(options: Options) -> None:
    """List the kept models, and the segments that each began or ended."""
    from cordstream.store import Reader
    from cordstream.views.documents import describe_history

    with Reader(options.state) as state:
        history = describe_history(state)
    if options.json:
        print_json(history)
        return
    rows = []
    for model in history["models"]:
        events = [
            f"{e['kind']} {e['segment']}"
            for e in history["lineage"]
            if e["model"] == model["model"]
        ]
        created = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(model["created_ms"] / 1000))
        rows.append(
            [model["model"], created, model["segments"], f"{model['cost']:.3f}", ", ".join(events)]
        )
    print_table(["model", "created (UTC)", "segments", "cost", "changes"], rows)
    click.echo(f"\nModel {history['model']} is in use ({history['control']}).")


@command.command()
@click.argument("version", type=click.IntRange(1, 2**31), required=False)
@common
def pin(options: Options, version: int | None) -> None:
    """Hold on to the model in use, or roll back to VERSION and hold on to that."""
    _order(options, "pin", version=version)


@command.command()
@common
def unpin(options: Options) -> None:
    """Let refinement, and the configured number of segments, take over again."""
    _order(options, "unpin")


@command.command()
@click.argument("segment", type=click.IntRange(1, 2**31))
@click.argument("name", required=False)
@common
def rename(options: Options, segment: int, name: str | None) -> None:
    """Name a segment. Without NAME it gets its automatic name back."""
    _order(options, "rename", segment=segment, name=name)


@command.command()
@click.argument("user")
@click.option("--suppress", is_flag=True, help="Also ignore their later profiles.")
@common
def erase(options: Options, user: str, suppress: bool) -> None:
    """Erase a user."""
    _order(options, "erase", user=user, suppress=suppress or None)


@command.command()
@click.argument("user")
@common
def allow(options: Options, user: str) -> None:
    """End a user's suppression."""
    _order(options, "erase", user=user, suppress=False)


@command.command("resume-expiry")
@common
def resume_expiry(options: Options) -> None:
    """Declare the clock right, after a jump has paused expiry."""
    _order(options, "resume_expiry")
