"""A Redis or Valkey store, single or cluster, as some nodes that are each written to in bulk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from cordstream.config.sections import MirrorSettings
from cordstream.schema.errors import CordstreamError, InputError

_TIMEOUT_S = 5
_OF_A_URL = {"host", "port", "path", "db", "username", "password"}
Command = Any  # a tuple of its name and its arguments


class StoreError(CordstreamError):
    """The store is away, or has changed its shape. A new connection may succeed."""


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        raise InputError(f"Redis refuses this account: {error}") from None
    except (redis.RedisError, OSError) as error:
        raise StoreError(f"Redis: {type(error).__name__}: {error}") from None


class Node:
    """`tag` is a hash tag that leads to it."""

    def __init__(self, options: Mapping[str, Any], tag: int = 0) -> None:
        self._connection: Any = redis.ConnectionPool(**options).make_connection()
        self.tag, self._unread = tag, 0

    def send(self, commands: Sequence[Command]) -> None:
        with _translated():
            self._connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))])
        self._unread = len(commands)

    def replies(self) -> list[Any]:
        with _translated():
            return [self._connection.read_response() for _ in range(self._unread)]

    def call(self, *command: bytes | str | int) -> Any:
        self.send([command])
        return self.replies()[0]

    def keys(self, prefix: bytes) -> Iterator[list[bytes]]:
        pattern, cursor = b"".join(b"\\%c" % byte for byte in prefix) + b"*", b""
        while cursor != b"0":
            cursor, keys = self.call("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 10_000)
            yield keys

    def close(self) -> None:
        self._connection.disconnect()


class Store:
    """It remembers a cluster's nodes, so that it can connect again without the one in the URL."""

    def __init__(self, url: str, settings: MirrorSettings) -> None:
        scheme, _, rest = url.partition("://")
        try:
            pool = redis.ConnectionPool.from_url(f"{scheme.replace('valkey', 'redis')}://{rest}")
        except ValueError:
            raise InputError("give the store as redis://HOST:PORT, or rediss:// for TLS") from None
        self._options: dict[str, Any] = {
            "username": settings.username,
            "password": settings.password and settings.password.reveal(),
            "protocol": 2,
            "socket_timeout": _TIMEOUT_S,
            "socket_connect_timeout": _TIMEOUT_S,
            "connection_class": pool.connection_class,
            **{key: value for key, value in pool.connection_kwargs.items() if key in _OF_A_URL},
        }
        if scheme in ("rediss", "valkeys"):
            files = settings.tls_ca, settings.tls_certificate, settings.tls_key
            self._options |= zip(
                ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"), files, strict=True
            )
        self.name = urlsplit(url).netloc.rpartition("@")[2] + urlsplit(url).path.rstrip("/")
        self._others: list[dict[str, Any]] = []
        self.nodes: list[Node] = []
        self._node_of_slot: list[int] = []

    def connect(self) -> None:
        self.close()
        for address in self._others:
            with suppress(StoreError):
                return self._discover(self._options | address)
        return self._discover(self._options)

    def _discover(self, options: dict[str, Any]) -> None:
        seed = Node(options)
        try:
            clustered = b"cluster_enabled:1" in seed.call("INFO", "cluster")
            ranges = seed.call("CLUSTER", "SLOTS") if clustered else None
        finally:
            seed.close()
        if ranges is None:
            self.nodes, self._node_of_slot = [Node(options)], []
            return

        def address(node: list[Any]) -> tuple[str, int]:
            return (node[0] or b"").decode() or options["host"], node[1]

        primaries = [*dict.fromkeys(address(one[2]) for one in ranges)]
        places = [-1] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, primary, *_ in ranges:
            places[first : last + 1] = [primaries.index(address(primary))] * (last + 1 - first)
        if -1 in places:
            raise StoreError("Redis: some of the cluster's slots have no node")
        self._node_of_slot = places
        every = dict.fromkeys(address(node) for one in ranges for node in one[2:])
        self._others = [{"host": host, "port": port} for host, port in every]
        self.nodes = [
            Node(options | {"host": host, "port": port}, self._tag_for(place))
            for place, (host, port) in enumerate(primaries)
        ]

    def _tag_for(self, place: int) -> int:
        return next(tag for tag in count() if self._node_of_slot[key_slot(b"%d" % tag)] == place)

    def by_node(self, commands: Iterable[Any]) -> list[list[Command]]:
        """For commands whose first argument is their key."""
        if not (places := self._node_of_slot):
            return [list(commands)]
        parts: list[list[Command]] = [[] for _ in self.nodes]
        for command in commands:
            parts[places[key_slot(command[1])]].append(command)
        return parts

    def run(self, commands: Sequence[Sequence[Command]]) -> list[list[Any]]:
        """Each node's commands, on all the nodes at once."""
        for node, own in zip(self.nodes, commands, strict=True):
            node.send(own)
        return [node.replies() for node in self.nodes]

    def close(self) -> None:
        while self.nodes:
            self.nodes.pop().close()
