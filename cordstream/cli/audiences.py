from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import plain, print_json, print_table

if TYPE_CHECKING:
    from cordstream.schema.audiences import Brief, LookalikeReport


@click.group()
def command() -> None:
    """Define audiences by a rule or by seed users, and see their reach."""


def _with_brief(function: Callable[..., Any]) -> Callable[..., Any]:
    reach = click.FloatRange(0, 1, min_open=True)
    for decorate in (
        click.option("--reach", type=reach, help="The share of all users that it should hold."),
        click.option("--seeds", metavar="FILE", help="For a lookalike: user ids, or a table."),
        click.argument("rule", required=False),
    ):
        function = decorate(function)
    return function


def _brief(options: Options, seeds: str | None, **given: Any) -> Brief:
    from cordstream.schema.audiences import Brief

    if seeds is None:
        return Brief(**given)
    from cordstream.transports.files.lists import read_seeds

    return Brief(seeds=[*read_seeds(seeds, options.config.input.encoding)], **given)


@command.command("list")
@common
def list_(options: Options) -> None:
    """List the audiences."""
    from cordstream.store import Reader
    from cordstream.views.audiences import describe_audiences

    with Reader(options.state) as state:
        found = describe_audiences(state)
    if options.json:
        print_json(found)
        return
    rows = []
    for one in found.audiences:
        notes = [one.problem, not one.served and f"not served: under {found.min_users} users"]
        what = "; ".join(
            [one.rule or "a lookalike", *(note for note in notes if isinstance(note, str))]
        )
        rows.append(
            [one.id, f"{one.users:,}", what if one.name == one.id else f"{one.name}: {what}"]
        )
    print_table(["id", "users", "audience"], rows)


@command.command()
@_with_brief
@common
def estimate(options: Options, **brief: Any) -> None:
    """Show the reach of a RULE or a lookalike, and its overlaps. Nothing is stored."""
    from cordstream.cli.sending import sender
    from cordstream.commands.definitions import EstimateAudience

    wanted = EstimateAudience(_brief(options, **brief))
    with sender(options) as send:
        found = send(wanted)
    if options.json:
        print_json(found)
        return
    span = f" (from {found.low:,} to {found.high:,})" if found.low < found.high else ""
    click.echo(f"{found.users:,} of {found.everyone:,} users{span}\n")
    overlaps = [*found.segments[:5], *found.audiences[:5]]
    print_table(["also in", "users", "name"], ([o.id, f"{o.users:,}", o.name] for o in overlaps))
    _print_lookalike(found.lookalike)


@command.command()
@click.argument("id")
@_with_brief
@click.option("--name", help="Default: the id.")
@click.option("--iab", type=click.IntRange(1), help="Its id in the IAB Audience Taxonomy 1.1.")
@common
def put(options: Options, id: str, **brief: Any) -> None:
    """Define an audience, or define it anew: by a RULE, or by --seeds and --reach."""
    from cordstream.cli.sending import sender
    from cordstream.commands.definitions import PutAudience

    wanted = PutAudience(id, _brief(options, **brief))
    with sender(options) as send:
        found = send(wanted)
    if options.json:
        print_json(found)
        return
    size = f"{'' if found.counted else 'about '}{found.users:,} users"
    click.echo(f"{found.id} has {size}{'' if found.served else ', too few to be served'}.")
    _print_lookalike(found.lookalike)


@command.command()
@click.argument("id")
@common
def delete(options: Options, id: str) -> None:
    """Delete an audience."""
    from cordstream.cli.sending import sender
    from cordstream.commands.definitions import DeleteAudience

    with sender(options) as send:
        send(DeleteAudience(id))
    click.echo("{}" if options.json else "Done.")


@command.command()
@click.argument("id")
@common
def members(options: Options, id: str) -> None:
    """Print an audience's users, one a line."""
    from cordstream.store import Reader
    from cordstream.views.members import list_audience

    with Reader(options.state) as state:
        cursor: str | None = "0"
        while cursor:
            page = list_audience(state, id, False, int(cursor, 16), 10_000)
            for member in page.members:
                print_json(member) if options.json else click.echo(plain(member.user))
            cursor = page.next


def _print_lookalike(report: LookalikeReport | None) -> None:
    if report is None:
        return
    click.echo(
        f"\nFound {report.seeds_found:,} of {report.seeds:,} seeds. On those held out, the AUC is "
        f"{report.auc:.2f}, and {report.volume_auc:.2f} by volume alone."
    )
    topics = (f"{one.topic} {one.best_level} ({one.weight:.0%})" for one in report.topics[:5])
    click.echo(f"What matters most: {plain(', '.join(topics))}\n")
    print_table(
        ["reach", "lift"], ([f"{one.reach:.1%}", f"{one.lift:.1f}"] for one in report.lifts)
    )
    if report.warning:
        click.echo(f"\nBeware: {report.warning}.")
