from cordstream.commands.definitions import CheckLoop
from cordstream.node.frontend import Frontend
from cordstream.node.handlers import dispatch


def test_both_probes_fail_when_the_loop_has_stopped_turning(local):
    frontend = Frontend(local.folder, local.config, local.monitor)

    def probes():
        return frontend.status().ready, dispatch(frontend, CheckLoop())

    assert probes() == (True, None)
    local.clock.seconds += 100
    assert probes() == (True, None)
    local.clock.seconds += 100
    assert probes() == (False, "its loop, stuck for 200 s")
    local.node.step()
    assert probes() == (True, None)
    local.clock.seconds += 200
    local.send(("in the middle of one long step", {"levels": {}}))
    assert probes() == (True, None)
