"""A mirror's metrics and probes."""

import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from cordstream.config.sections import address_of
from cordstream.logs import log
from cordstream.schema.errors import CordstreamError

_DEFAULT_ADDRESS, _STUCK_S = ("127.0.0.1", 8472), 600  # emptying a large node takes minutes


class Probes:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._current, self._alive_at = False, time.monotonic()
        self.lag = Gauge(
            "cordstream_mirror_lag", "Records not yet in the store.", registry=registry
        )
        Gauge(
            "cordstream_mirror_current", "1 while the store is within seconds.", registry=registry
        ).set_function(lambda: self.current)
        self.written = Counter(
            "cordstream_mirror_writes", "Keys set or deleted.", registry=registry
        )
        self.refills = Counter(
            "cordstream_mirror_refills",
            "Times a node was filled from the start.",
            registry=registry,
        )
        self.faults = Counter(
            "cordstream_mirror_faults", "Failures that were retried.", ["part"], registry=registry
        )
        self.faults.labels("kafka"), self.faults.labels("store")

    def note(self, current: bool) -> None:
        self._current, self._alive_at = current, time.monotonic()

    @property
    def current(self) -> bool:
        return self._current and time.monotonic() < self._alive_at + 15

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, generate_latest(self._registry)
        if path == "/readyz":
            return (200, b"ready\n") if self.current else (503, b"the store is not up to date\n")
        if path == "/healthz":
            return (
                (200, b"ok\n")
                if time.monotonic() < self._alive_at + _STUCK_S
                else (503, b"stuck\n")
            )
        return 404, b"there are /metrics, /readyz and /healthz\n"

    def serve(self, listen: str | None) -> None:
        """Several mirrors may share a machine, so the default port yields to any free one."""
        probes = self

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = probes.answer(self.path.partition("?")[0])
                self.send_response(status)
                self.send_header("content-type", "text/plain; version=0.0.4; charset=utf-8")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if (listen or "").startswith("[") else socket.AF_INET

        for address in [address_of(listen)] if listen else [_DEFAULT_ADDRESS, ("127.0.0.1", 0)]:
            with suppress(OSError):
                server = Server(address, Handler)
                log.info("listening", host=address[0], port=server.server_port)
                return threading.Thread(target=server.serve_forever, daemon=True).start()
        raise CordstreamError(f"cannot listen on {listen}; choose another address with --listen")
