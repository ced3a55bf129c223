"""The options that every command takes."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cordstream.config import Config

DEFAULT_STATE = Path("cordstream-state")


@dataclass(frozen=True)
class Options:
    config_path: Path | None
    given_state: Path | None
    json: bool

    @property
    def state(self) -> Path:
        return self.given_state or DEFAULT_STATE

    @functools.cached_property
    def config(self) -> Config:
        from cordstream.config import load_config

        return load_config(self.config_path)


def common_options(function: Callable[..., Any]) -> Callable[..., Any]:
    decorators = [
        click.option(
            "--config",
            "config_path",
            type=click.Path(dir_okay=False, path_type=Path),
            envvar="CORDSTREAM_CONFIG",
            help="The TOML config. Default: cordstream.toml, if there is one.",
        ),
        click.option(
            "--state",
            type=click.Path(file_okay=False, path_type=Path),
            envvar="CORDSTREAM_STATE",
            help=f"The state folder. Default: {DEFAULT_STATE}.",
        ),
        click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    ]
    for decorate in reversed(decorators):
        function = decorate(function)
    return function


def common(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the common options, which may also come before the command, and pass them as one."""

    @functools.wraps(function)
    def call(config_path: Path | None, state: Path | None, as_json: bool, **others: Any) -> Any:
        outer = click.get_current_context().find_object(Options) or Options(None, None, False)
        options = Options(
            config_path or outer.config_path, state or outer.given_state, as_json or outer.json
        )
        return function(options, **others)

    return common_options(call)


@contextmanager
def without_compiler() -> Iterator[None]:
    """For a job so small that plain Python ends it before numba would have loaded."""
    import numpy as np

    if "cordstream.compiled" not in sys.modules:  # else this process is not ours alone
        os.environ["NUMBA_DISABLE_JIT"] = "1"
    with np.errstate(over="ignore"):  # hashes wrap around on purpose
        yield
