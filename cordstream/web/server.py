"""The HTTP processes: granian, with a reader of the state in each worker.

They are apart from the daemon so that a lookup never waits for its GIL, its disk or Kafka.
"""

import gc
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from cordstream.process import tune


class _Served(msgspec.Struct):
    workers: int
    tls_certificate: str | None
    tls_key: str | None


class _Listening(msgspec.Struct):
    """What granian's own process needs of a `Launch`. Reading the rest would load numba."""

    host: str
    port: int
    http: _Served
    page: _Served | None


def load_app(line: bytes) -> Any:
    tune(collect_every=20_000)
    from cordstream.logs import configure_logs
    from cordstream.schema.units import Secret
    from cordstream.web.app import App
    from cordstream.web.batching import install_batching
    from cordstream.web.launch import Launch
    from cordstream.web.page import PageApp

    launch = msgspec.json.decode(line, type=Launch, dec_hook=lambda _, text: Secret(text))
    configure_logs(launch.log)
    install_batching()
    app = PageApp(launch, launch.page) if launch.page else App(launch)
    gc.freeze()  # a collection that walked numba's objects would show in the slowest lookups
    sys.setswitchinterval(0.0005)  # nor may a slow view's thread keep the GIL from them
    return app


def _die_with_the_daemon() -> None:
    while os.read(0, 1):
        pass
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces, SSLProtocols

    from cordstream.web import server  # this module, under a name that workers can import

    line = sys.stdin.buffer.readline()
    launch = msgspec.json.decode(line, type=_Listening)
    threading.Thread(target=_die_with_the_daemon, daemon=True).start()
    http = launch.page or launch.http
    Granian(
        "cordstream",
        launch.host,
        launch.port,
        interface=Interfaces.RSGI,
        http=HTTPModes.http1,
        workers=http.workers,
        websockets=False,
        backpressure=4096,
        log_enabled=False,
        workers_kill_timeout=1,
        ssl_cert=Path(http.tls_certificate) if http.tls_certificate else None,
        ssl_key=Path(http.tls_key) if http.tls_key else None,
        ssl_protocol_min=SSLProtocols.tls12,
    ).serve(target_loader=partial(server.load_app, line), wrap_loader=False)


if __name__ == "__main__":
    main()
