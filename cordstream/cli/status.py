from typing import TYPE_CHECKING, cast

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import plain, print_json

if TYPE_CHECKING:
    from cordstream.schema.status import Status


@click.command()
@common
def command(options: Options) -> None:
    """Show the users, model and backlog of a state, running or not."""
    status = _status(options)
    if options.json:
        print_json(status)
        return
    summary, model = status.summary, status.model
    lines = {
        "daemon": status.role
        + (", ready" if status.ready else "")
        + (", leader" if status.leader else ""),
        "kafka": status.kafka != "off" and f"{status.kafka}, homes {status.homes}",
        "users": f"{status.users:,}",
        "backlog": f"{status.backlog:,}",
        "model": f"{model}, {status.segments} segments, {status.control}" if model else "none",
        "summary": f"{summary.entries:,} of {summary.capacity:,} entries, radius {summary.radius}",
        "skipped": ", ".join(f"{count:,} {why}" for why, count in status.skipped.items()),
        "unmatched": plain(", ".join(f"{one.path} ({one.events:,})" for one in status.unmatched)),
        "audiences": plain("; ".join(map(": ".join, status.audience_problems.items()))),
        "waiting for": status.waiting_for,
        "expiry": status.expiry_paused
        and "paused by a clock jump: `cordstream admin resume-expiry`",
    }
    for label, text in lines.items():
        if text:
            click.echo(f"{label:<12} {text}")


def _status(options: Options) -> Status:
    from cordstream.commands.channel import CommandClient, NotRunningError
    from cordstream.commands.definitions import GetStatus

    try:
        return cast("Status", CommandClient(options.state)(GetStatus()))
    except NotRunningError:
        from cordstream.store import Reader
        from cordstream.views.status import describe_stored_status

        with Reader(options.state) as state:
            return describe_stored_status(state)
