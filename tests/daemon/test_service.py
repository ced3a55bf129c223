"""The daemon as a process."""

import resource

import psutil
import pytest

from tests.support.daemons import profiles, until
from tests.support.data import planted


@pytest.mark.parametrize("ends", ["stop", "kill"])
def test_a_restart_with_no_room_to_write_answers_lookups(daemons, ends):
    """A limit on file size fails the same writes as a full volume."""
    daemon = daemons().start()
    daemon.client.send(profiles(planted(200, 10, 3)[0]))
    daemon.client.refine()
    before = daemon.client.lookup("u1")
    getattr(daemon, ends)()
    daemon.start(prefix=["prlimit", "--fsize=0:unlimited"], wait="/healthz")
    assert daemon.client.lookup("u1") == before
    assert "the disk" in daemon.request("GET", "/readyz").json()["detail"]
    assert daemon.request("DELETE", "/v1/users/u1").status == 503

    psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    until(lambda: daemon.answers("/readyz"))
    daemon.run("admin", "erase", "u1")
    assert daemon.client.lookup("u1") is None
