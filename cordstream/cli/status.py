from typing import Any

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json


@click.command()
@common
def command(options: Options) -> None:
    """Show the users, model and backlog of a state, running or not."""
    status = _status(options)
    if options.json:
        print_json(status)
        return
    summary, model = status["summary"], status["model"]
    lines = {
        "daemon": status["role"]
        + (", ready" if status["ready"] else "")
        + (", leader" if status["leader"] else ""),
        "kafka": status["kafka"] != "off" and f"{status['kafka']}, homes {status['homes']}",
        "users": f"{status['users']:,}",
        "backlog": f"{status['backlog']:,}",
        "model": f"{model}, {status['segments']} segments, {status['control']}"
        if model
        else "none",
        "summary": "{entries:,} of {capacity:,} entries, radius {radius}".format(**summary),
        "waiting for": status["waiting_for"],
        "expiry": status["expiry_paused"]
        and "paused by a clock jump: `cordstream admin resume-expiry`",
    }
    for label, text in lines.items():
        if text:
            click.echo(f"{label:<12} {text}")


def _status(options: Options) -> Any:
    import msgspec

    from cordstream.web.calls import Caller, NotRunningError

    try:
        return Caller(options.state)("status")
    except NotRunningError:
        from cordstream.store import Reader
        from cordstream.views.documents import describe_status

        with Reader(options.state) as state, state.snapshot():
            return msgspec.to_builtins(describe_status(state, state.folded_users(), state.tree()))
