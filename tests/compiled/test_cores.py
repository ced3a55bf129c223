import threading

import numpy as np

from cordstream import Cord
from cordstream.compiled.cores import shared_map
from tests.support.data import planted


def test_work_is_shared_and_comes_back_in_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    both = threading.Barrier(2, timeout=10)
    assert [n for n, _ in shared_map(lambda n: (n, both.wait()), range(20))] == list(range(20))


def test_results_are_the_same_on_any_number_of_cores(monkeypatch):
    levels, found = planted(100_000, 30, 7, noise=0.9)[0], []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        model = Cord(9, random_state=0).fit(levels)
        found.append([model.centroids_, *model.memberships(levels)])
    for one, several in zip(*found, strict=True):
        np.testing.assert_array_equal(one, several)
