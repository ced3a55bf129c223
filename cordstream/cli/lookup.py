import click

from cordstream.cli.options import Options, common, without_compiler
from cordstream.cli.printing import plain, print_json, print_table
from cordstream.schema.errors import CordstreamError, InputError


@click.command()
@click.argument("user")
@click.option("--explain", "explained", is_flag=True, help="Add the profile, and why it matches.")
@common
def command(options: Options, user: str, explained: bool) -> None:
    """Show a user's two nearest segments. Exits 1 for an unknown user."""
    if user.encode(errors="ignore").decode() != user:
        raise InputError("a user id must be valid Unicode")
    with without_compiler():
        import msgspec

        from cordstream.store import Reader
        from cordstream.views.lookups import Found, explain

        with Reader(options.state) as state:
            found = Found(state, [user])
            if found.memberships[0] is None:
                raise CordstreamError(f"no user {plain(user)} in {options.state}")
            document = msgspec.to_builtins(membership := found.one(0))
            if explained:
                ranks, scaled_from = found.records["levels"][0], found.records["scaled_from"][0]
                document["explain"] = explain(state, found.model, ranks, scaled_from)
    if options.json:
        print_json(document)
        return
    click.echo(
        f"{plain(user)}: model {membership.model}, {'core' if membership.core else 'not core'}"
    )
    if model := found.model:
        rows = (
            [s.id, f"{s.weight:.4f}", found.catalogue.name(model, s.id)]
            for s in membership.segments
        )
        print_table(["id", "weight", "name"], rows)
    if explained:
        topics = document["explain"]["topics"]
        click.echo()
        print_table(
            ["margin", "topic"],
            ([f"{t['margin']:+.2f}", f"{t['topic']} {t['level']}"] for t in topics),
        )
