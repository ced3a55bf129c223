"""The `cordstream` command. Each subcommand is the module of its name, loaded when called."""

import atexit
import gc
import os
import sys
from importlib import import_module
from pathlib import Path

import click

from cordstream.cli.options import Options, common_options
from cordstream.schema.errors import CordstreamError

COMMANDS = (
    *("demo", "run", "serve"),
    *("init", "fit", "derive", "produce"),
    *("status", "segments", "lookup", "export", "evaluate"),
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


class _WithoutPandas:
    """No command uses pandas, but pyarrow and sqlite-utils load it if it is installed."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does without pandas", name=name)


def main() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    # Our matrices are small, and idle BLAS threads would spin on the cores that lookups need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A poll makes tens of thousands of objects and no cycles; the collector would walk them, and
    # all of numba's, several times over. The last collection, at exit, is as needless.
    gc.set_threshold(200_000, 5, 5)
    atexit.register(gc.freeze)
    try:
        cli(prog_name="cordstream")
    except CordstreamError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
