"""A command from another node always gets its reply, and never harms the leader."""

import time

import msgpack

from cordstream.cluster.control import Request
from cordstream.store import codec
from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import Topics

_FAILING_REFINEMENT = """
import sys
if "run" in sys.orig_argv:
    from cordstream.model.refinement import Refinement
    Refinement.run = lambda self: 1 / 0
"""


def test_a_command_that_the_leader_does_not_know_is_refused(daemons, kafka_address):
    topics = Topics(kafka_address)
    leader, control = daemons(topics).start(), f"{topics.memberships}.control"
    request = Request(msgpack.packb({"type": "Teleport"}), 1000 * int(time.time() + 120))
    producer = topics.producer()
    producer.produce(control, msgpack.packb([b"stamp", 1, codec.dumps(request)]), b"command/x#0")
    assert producer.flush(30) == 0
    [reply] = until(lambda: [m.value() for m in topics.read(control) if m.key() == b"reply/x#0"])
    status, reason = msgpack.unpackb(codec.loads(msgpack.unpackb(reply)[2], bytes))
    assert (status, "'Teleport' is newer than this node" in reason) == (501, True)
    assert leader.settled()["leader"]


def test_an_error_has_one_status_whichever_node_is_asked(daemons, kafka_address, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_FAILING_REFINEMENT)
    topics, failing = Topics(kafka_address), {"PYTHONPATH": str(tmp_path)}
    nodes = [daemons().start(env=failing), daemons(topics).start(env=failing)]
    nodes.append(daemons(topics, command="serve").start())
    for node in nodes:
        node.client.send(profiles(planted(200, 10, 2)[0]))
        failed = node.request("POST", "/v1/refine", timeout=30).json()
        assert (failed["status"], failed["detail"]) == (
            500,
            "the refinement failed: division by zero",
        )
        assert node.request("POST", "/v1/models/1/pin").status == 409
        assert "refinement failed" in node.run("admin", "refine", check=1).stderr
