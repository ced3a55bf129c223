"""Starting the HTTP processes, and starting them again if one dies."""

import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from cordstream.commands.channel import Address
from cordstream.config import Config
from cordstream.config.sections import address_of
from cordstream.logs import log
from cordstream.schema.errors import CordstreamError, InputError
from cordstream.web.access import require_tokens
from cordstream.web.launch import Launch

_PORT_WAIT_S = 1.5  # for the children of a daemon that was just killed
_MOST_FAILED_STARTS = 3


class Supervisor:
    def __init__(self, folder: Path, config: Config, for_pages: bool = False) -> None:
        self._folder, self._config, self._for_pages = folder, config, for_pages
        self._listener = http = config.page if for_pages else config.http
        host, self._port = address_of(http.listen or "")
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot listen on {http.listen}: {error}") from None
        self._family, self._host = found[0], str(found[4][0])
        if not for_pages:
            require_tokens(config.http, self._host)
        if http.tls_certificate:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(http.tls_certificate, http.tls_key, password="")
            except OSError as error:
                raise InputError(f"cannot load tls_certificate and tls_key: {error}") from None
        self.listening, self._closed = threading.Event(), threading.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self._failed_starts = 0

    @property
    def url(self) -> str:
        host = f"[{self._host}]" if ":" in self._host else self._host
        return f"{'https' if self._listener.tls_certificate else 'http'}://{host}:{self._port}"

    def claim_port(self) -> None:
        """granian shares its port with whoever else asks to, so see first that it is free."""
        deadline = time.monotonic() + _PORT_WAIT_S
        while True:
            try:
                with socket.create_server((self._host, self._port), family=self._family) as probe:
                    self._port = probe.getsockname()[1]
                return
            except OSError as error:
                if time.monotonic() > deadline:
                    raise CordstreamError(
                        f"cannot listen on {self._listener.listen}: "
                        f"{os.strerror(error.errno or 0)}. Choose another address with "
                        + ("page.listen" if self._for_pages else "--listen")
                    ) from None
                time.sleep(0.05)

    def keep_running(self, daemon: Address, on_death: Callable[[], object]) -> None:
        config = self._config
        launch = Launch(
            folder=str(self._folder),
            host=self._host,
            port=self._port,
            http=config.http,
            page=config.page if self._for_pages else None,
            log=config.log,
            pseudonym_key=config.pseudonym_key,
            ids_are_addresses=bool(config.events and config.events.preset == "log"),
            iab_topics=config.schema.iab_topics() if config.schema else {},
            daemon=daemon,
        )
        while not self._closed.is_set() and self._failed_starts < _MOST_FAILED_STARTS:
            # The child gets its settings, and learns of our death, through its standard input.
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-m", "cordstream.web.server"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                process_group=0,  # but in our session, within which Linux compares priorities
            )
            assert child.stdin
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(msgspec.json.encode(launch, enc_hook=_plain) + b"\n")
                child.stdin.flush()
                self._failed_starts = 0 if self._came_up(child) else self._failed_starts + 1
                child.wait()
            self._kill(child)
            if not self._closed.is_set():
                log.error("an HTTP process died; starting them again", status=child.returncode)
                on_death()

    def _came_up(self, child: subprocess.Popen[bytes]) -> bool:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        while child.poll() is None:
            with suppress(OSError), socket.create_connection((host, self._port), 1):
                self.listening.set()
                return True
            time.sleep(0.02)
        return False

    def raise_if_failed(self) -> None:
        if self._failed_starts >= _MOST_FAILED_STARTS:
            raise CordstreamError("the HTTP server would not start; its own messages are above")

    def _kill(self, child: subprocess.Popen[bytes]) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()

    def close(self) -> None:
        self._closed.set()
        if child := self._child:
            child.terminate()  # it finishes the requests in hand
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)
            self._kill(child)


def _plain(value: object) -> object:
    return value.reveal()  # type: ignore[attr-defined]
