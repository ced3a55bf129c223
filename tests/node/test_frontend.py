from cordstream.node.frontend import Frontend


def test_a_node_whose_loop_has_stopped_turning_is_not_ready(local):
    frontend = Frontend(local.folder, local.store.schema, local.monitor)
    local.clock.seconds += 100
    assert frontend.status().ready
    local.clock.seconds += 100
    assert (frontend.status().ready, frontend.status().waiting_for) == (
        False,
        "its loop, stuck for 200 s",
    )
    local.node.step()
    assert frontend.status().ready
