"""What `run`, `serve` and `demo` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cordstream.config import Config
    from cordstream.daemon.service import Service

listen_option: Callable[[Callable[..., Any]], Callable[..., Any]] = click.option(
    "--listen", metavar="HOST:PORT", help="Where to answer HTTP. Default: http.listen."
)


def make_service(
    state: Path, config: Config, listen: str | None, replica: bool = False, reattach: bool = False
) -> Service:
    from msgspec.structs import replace

    from cordstream.daemon.service import Service, role_factory
    from cordstream.logs import configure_logs

    if listen is not None:
        config = replace(config, http=replace(config.http, listen=listen))
    configure_logs(config.log)
    return Service(state, config, role_factory(config, replica, reattach))
