"""Clients that stall hold up nobody else, and cannot fill the memory."""

import socket
from contextlib import ExitStack, suppress

import psutil

from tests.support.daemons import profiles
from tests.support.data import planted

LEVELS, _ = planted(10, 10, 2)


def stall(stack, daemon, path, sent=b""):
    """Begin a chunked body, and never end it."""
    client = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 30))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    with suppress(ConnectionError):  # it has been refused
        client.sendall(head.encode() + b"%x\r\n%b\r\n" % (len(sent) + 1, b" " + sent))
    return client


def test_stalled_uploads_block_no_write_and_time_out(daemons):
    daemon = daemons().start()
    with ExitStack() as stack:
        stalled = [stall(stack, daemon, "/v1/profiles") for _ in range(40)]
        assert daemon.request("POST", "/v1/profiles", json=profiles(LEVELS)).status == 200
        assert daemon.request("DELETE", "/v1/users/u0").status == 204
        assert {client.recv(12) for client in stalled} == {b"HTTP/1.1 408"}


def test_stalled_lookups_share_one_budget_and_give_it_back(daemons):
    daemon = daemons().start()
    daemon.client.send(profiles(LEVELS))
    children = psutil.Process(daemon.process.pid).children(recursive=True)
    for child in children:  # a process that allocates past its cap dies
        child.rlimit(psutil.RLIMIT_DATA, (child.memory_info().data + 400 * 2**20,) * 2)

    def memory():
        return sum(child.memory_info().rss for child in children)

    before = memory()
    with ExitStack() as stack:
        for _ in range(300):
            stall(stack, daemon, "/v1/lookup", b" " * 7 * 2**20)
        assert memory() - before < 300 * 2**20
        assert daemon.client.lookup("u1")
        daemon.client.erase("u0")
    large = b'{"users": ["u1"]}' + b" " * 7 * 2**20
    assert daemon.answers("/readyz")
    assert all(daemon.request("POST", "/v1/lookup", body=large).status == 200 for _ in range(25))


def test_head_answers_as_get_does_without_the_body(daemons):
    daemon = daemons().start()
    for path, status in (
        ("/healthz", 200),
        ("/readyz", 200),
        ("/v1/users/x", 404),
        ("/v1/pin", 405),
    ):
        response = daemon.request("HEAD", path)
        assert (response.status, response.data) == (status, b"")
