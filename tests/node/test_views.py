"""The map and the history say only what is so."""

import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.commands.definitions import Refine
from cordstream.model.naming import name_segments
from cordstream.schema.names import checked_name
from cordstream.schema.topics import Schema, Topic
from cordstream.views.history import describe_history
from cordstream.views.map import describe_map
from tests.support.data import LEVELS, planted


def erase(local, users):
    local.send(*((str(user), None) for user in users))
    local.wait(30)


def test_a_small_audience_s_map_has_levels_and_goes_with_its_users(local):
    local.put(range(400), planted(400, 10, 4)[0])
    local.run(Refine())
    cells = describe_map(local.store).cells
    assert min(cell.pool_users for cell in cells) >= 50
    assert 4 <= len({tuple(cell.mean_ranks) for cell in cells}) <= 8
    erase(local, range(300))
    assert 80 < sum(cell.users for cell in describe_map(local.store).cells) < 120
    erase(local, range(300, 400))
    assert describe_map(local.store).cells == []


def test_unchanged_users_make_no_trend(local):
    local.put(range(20_000), planted(20_000, 10, 4, noise=0.9)[0])
    for _ in range(3):
        local.run(Refine())
        local.wait()
    sizes = [one.users for one in describe_history(local.store).sizes]
    assert sizes == 2 * [local.store.whole_census().sizes()]


def test_an_automatic_name_is_one_that_a_person_may_give():
    schema = Schema([Topic("x" * 200, LEVELS)])
    histograms = 100 * np.eye(5)[[0, 0, 4]]
    name = name_segments(Geometry(schema, histograms.sum(axis=0)), histograms)[-1]
    assert checked_name(name).endswith("x absolute")
