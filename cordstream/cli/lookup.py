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
        from cordstream.store import Reader
        from cordstream.views import explanations
        from cordstream.views.lookups import Found

        with Reader(options.state) as state:
            found = Found(state, [user])
            if found.memberships[0] is None:  # only now, as loading the config takes a while
                found = Found(state, [user], options.config.pseudonym_key)
            if found.memberships[0] is None:
                raise CordstreamError(f"no user {plain(user)} in {options.state}")
            membership, subject = found.one(0), explanations.Subject.of(found.records[0])
            why = explanations.explained(state, membership, subject)
    if options.json:
        print_json(why if explained else membership)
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
    if explained and why.explain:
        click.echo()
        topics = ([f"{t.margin:+.2f}", f"{t.topic} {t.level}"] for t in why.explain.topics)
        print_table(["margin", "topic"], topics)
