"""Commands to the running daemon, from its HTTP processes and from the command line.

The daemon listens on a loopback port, and leaves the port and a key in the state folder, which
only its owner can read. Both sides prove that they know the key.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import (
    Client,
    Connection,
    Listener,
    answer_challenge,
    deliver_challenge,
)
from pathlib import Path
from secrets import token_bytes
from typing import Any

import msgspec

from cordstream.commands.definitions import Command
from cordstream.commands.encoding import (
    decode_command,
    decode_reply,
    encode_answer,
    encode_command,
    encode_error,
)
from cordstream.schema.errors import CordstreamError, RequestError

_FILE_NAME = "daemon.json"


class NotRunningError(RequestError):
    def __init__(self, folder: Path) -> None:
        super().__init__(503, f"no daemon is running on {folder}; start one with `cordstream run`")


class Address(msgspec.Struct):
    port: int
    key: bytes
    typed_commands: bool = False  # the first version spoke another language


class CommandClient:
    """Safe on any thread. Connections are kept for the next command."""

    def __init__(self, folder: Path, address: Address | None = None) -> None:
        self._folder, self._address = folder, address
        self._idle: list[Connection[Any, Any]] = []

    def __call__(self, command: Command) -> Any:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            connection.send_bytes(encode_command(command))
            reply = connection.recv_bytes()
        except OSError, EOFError:
            raise RequestError(503, "the daemon stopped") from None
        self._idle.append(connection)
        return decode_reply(reply, command)

    def _connect(self) -> Connection[Any, Any]:
        try:
            address = self._address or msgspec.json.decode(
                (self._folder / _FILE_NAME).read_bytes(), type=Address
            )
            connection = Client(("127.0.0.1", address.port), authkey=address.key)
        except OSError, EOFError, AuthenticationError, msgspec.DecodeError:
            raise NotRunningError(self._folder) from None
        if not address.typed_commands:
            raise RequestError(503, "the running daemon is an older cordstream; restart it")
        return connection


class CommandServer:
    """Answers commands, each connection on a thread of its own."""

    def __init__(self, folder: Path, answer: Callable[[Command], object]) -> None:
        self._answer, self._key, self._path = answer, token_bytes(32), folder / _FILE_NAME
        self._listener = Listener(("127.0.0.1", 0), backlog=128)
        self.address = Address(int(self._listener.address[1]), self._key, typed_commands=True)
        threading.Thread(target=self._accept, name="commands", daemon=True).start()

    def advertise(self) -> None:
        """Let the command line find this daemon."""
        self._path.touch(0o600)
        self._path.write_bytes(msgspec.json.encode(self.address))

    def _accept(self) -> None:
        with suppress(OSError):
            while connection := self._listener.accept():
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: Connection[Any, Any]) -> None:
        with connection, suppress(OSError, EOFError, AuthenticationError):
            deliver_challenge(connection, self._key)
            answer_challenge(connection, self._key)
            while True:
                connection.send_bytes(self._reply(connection.recv_bytes()))

    def _reply(self, request: bytes) -> bytes:
        try:
            return encode_answer(self._answer(decode_command(request)))
        except CordstreamError as error:
            return encode_error(error)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._listener.close()
