"""The `cordstream` command. Each subcommand is the module of its name, loaded when called."""

import atexit
import gc
import sys
from importlib import import_module
from pathlib import Path

import click

from cordstream.cli.options import Options, common_options
from cordstream.process import tune
from cordstream.schema.errors import CordstreamError

COMMANDS = (
    *("demo", "run", "serve", "mirror"),
    *("init", "fit", "derive", "produce"),
    *("status", "segments", "lookup", "export", "report", "evaluate"),
    *("audiences", "campaigns"),
    *("admin", "dead-letters", "check", "backup", "restore"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(
            f"{__package__}.{cmd_name.replace('-', '_')}"
        ).command
        command.name = cmd_name
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cordstream")
@common_options
@click.pass_context
def cli(
    context: click.Context, config_path: Path | None, state: Path | None, as_json: bool
) -> None:
    """Live audience segments from ordinal interest profiles."""
    context.obj = Options(config_path, state, as_json)


def main() -> None:
    tune(collect_every=200_000)
    atexit.register(gc.freeze)  # a last collection would walk all of numba's objects for nothing
    try:
        cli(prog_name="cordstream")
    except CordstreamError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
