from typing import TYPE_CHECKING

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import plain, print_json, print_table
from cordstream.schema.errors import InputError

if TYPE_CHECKING:
    from cordstream.schema.outcomes import Response

_HEADER = ["id", "impressions", "clicks", "conversions", "rate", "95% interval"]


@click.group()
def command() -> None:
    """Count what came of ads, and see who responds."""


def _cells(id: object, one: Response) -> list[object]:
    counts = (f"{count:,}" for count in (one.impressions, one.clicks, one.conversions))
    rate = "" if one.rate is None else f"{one.rate:.2%}"
    return [id, *counts, rate, f"{one.low:.2%} to {one.high:.2%}"]


@command.command()
@click.argument("files", nargs=-1, required=True)
@common
def add(options: Options, files: tuple[str, ...]) -> None:
    """Count the outcomes in FILES: tables with `user`, `campaign`, `kind` and perhaps `id`."""
    import msgspec

    from cordstream.cli.sending import sender
    from cordstream.commands.definitions import IngestOutcomes
    from cordstream.transports.files.folders import list_files
    from cordstream.transports.files.lists import read_outcomes

    accepted = rejected = 0
    with sender(options) as send:
        for path in list_files(files):
            for messages, lines, unread in read_outcomes(path, options.config.input.encoding):
                receipt = send(
                    IngestOutcomes(msgspec.msgpack.encode(messages), "application/msgpack")
                )
                faults = [*unread, *((lines[one.index], one.error) for one in receipt.rejected)]
                for line, reason in faults[: max(10 - rejected, 0)]:
                    click.echo(plain(f"{path}: line {line}: {reason}"), err=True)
                accepted, rejected = accepted + receipt.accepted, rejected + len(faults)
    if rejected > accepted:
        raise InputError(f"{rejected:,} of {accepted + rejected:,} outcomes are unreadable")
    if options.json:
        print_json({"accepted": accepted, "rejected": rejected})
    else:
        click.echo(
            f"Took {accepted:,} outcomes{f', and left out {rejected:,}' if rejected else ''}."
        )


@command.command("list")
@common
def list_(options: Options) -> None:
    """List the campaigns, with their totals."""
    from cordstream.store import Reader
    from cordstream.views.campaigns import describe_campaigns

    with Reader(options.state) as state:
        found = describe_campaigns(state)
    if options.json:
        print_json(found)
    else:
        print_table(_HEADER, (_cells(one.id, one) for one in found.campaigns))


@command.command()
@click.argument("id")
@common
def show(options: Options, id: str) -> None:
    """Show a campaign's rate, interval and lift in each segment and audience."""
    from cordstream.store import Reader
    from cordstream.views.campaigns import describe_campaign

    with Reader(options.state) as state:
        found = describe_campaign(state, id)
    if options.json:
        print_json(found)
        return
    rows = [[*_cells("", found), "", "", "everyone"]]
    for one in (*found.segments, *found.audiences):
        lift = "too few" if one.lift is None else f"{one.lift:.2f}"
        rows.append([*_cells(one.id, one), lift, one.finding or "", one.name or "(ended)"])
    print_table([*_HEADER, "lift", "finding", "name"], rows)


@command.command()
@click.argument("user")
@click.argument("campaigns", nargs=-1)
@common
def rank(options: Options, user: str, campaigns: tuple[str, ...]) -> None:
    """Order CAMPAIGNS, or all of them, by how likely USER is to click."""
    from cordstream.store import Reader
    from cordstream.views.campaigns import Ranker, describe_campaigns
    from cordstream.views.lookups import Found

    with Reader(options.state) as state:
        ids = campaigns or [one.id for one in describe_campaigns(state).campaigns]
        found = Ranker(state).rank(Found(state, [user], options.config.pseudonym_key), ids)
    if options.json:
        print_json(found)
    else:
        print_table(["rate", "campaign"], ([f"{one.rate:.2%}", one.id] for one in found.campaigns))


@command.command()
@click.argument("id")
@common
def delete(options: Options, id: str) -> None:
    """Forget a campaign's totals."""
    from cordstream.cli.sending import sender
    from cordstream.commands.definitions import DeleteCampaign

    with sender(options) as send:
        send(DeleteCampaign(id))
    click.echo("{}" if options.json else "Done.")
