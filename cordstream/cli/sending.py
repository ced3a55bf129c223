"""Getting a command to a state's daemon, or to a stand-in while none is running."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cordstream.cli.options import Options
from cordstream.commands.channel import CommandClient, NotRunningError
from cordstream.commands.definitions import CheckLoop, Command


@contextmanager
def sender(options: Options) -> Iterator[Callable[[Command], Any]]:
    try:
        (client := CommandClient(options.state))(CheckLoop())
    except NotRunningError:
        from cordstream.daemon.one_off import stand_in
        from cordstream.logs import configure_logs

        configure_logs(options.config.log)
        with stand_in(options.state, options.config) as send:
            yield send
    else:
        yield client
