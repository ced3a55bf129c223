"""The simulation keeps the guarantee, and notices when a part that it rests on is taken out."""

from collections import Counter

import numpy as np
import pytest

from cordstream.cluster.intake import Intake
from cordstream.cluster.shared_state import SharedState
from cordstream.node.pipeline import Pipeline
from cordstream.records.precedence import Admission, judge
from cordstream.records.topic_history import TopicHistory
from cordstream.schema.batch import ERASE, PROFILE
from tools.simulation.faults import POINTS
from tools.simulation.world import simulate


def test_the_guarantee_holds_whatever_strikes_wherever():
    struck = sum(map(simulate, range(80)), Counter())
    assert set(+struck) >= {
        *(f"{kind} at {point}" for kind in ("crash", "error") for point in POINTS),
        *(f"config: {kind}" for kind in ("rename", "add", "remove", "add back", "clicks on")),
        *("a replaced worker was fenced", "wipe", "compact", "lost group offsets", "clicks"),
        *("replays of erased input", "erasures dated before what they erase"),
        *("merges", "shared devices", "refusals of consent", "erasures of several ids"),
    }


def swap_the_commit_order(patch):
    def store_first(self, step, publish=None):
        self.save(step, published=publish is not None)
        if publish:
            publish(step)

    patch(Pipeline, "commit", store_first)


def let_timestamps_overrule_erasures(patch):
    def by_time(arriving, users, stored, now_ms):
        early = (arriving["kind"] == ERASE) & (arriving["ts"] < stored["ts"][users])
        admissions, rest = np.full(len(arriving), Admission.STALE, np.uint8), arriving[~early]
        admissions[~early], arriving[~early] = judge(rest, users[~early], stored, now_ms), rest
        return admissions

    patch("cordstream.node.admission.judge", by_time)
    patch("cordstream.records.readers.judge", by_time)


def forget_an_erasure_when_the_reader_returns(patch):
    def forgetful(arriving, users, stored, now_ms):
        stored["floor"][stored["kind"] == PROFILE] = 0
        return judge(arriving, users, stored, now_ms)

    patch("cordstream.records.readers.judge", forgetful)


def convert_records_by_each_nodes_own_config(patch):
    def by_name(self, theirs):
        return TopicHistory.begun(self._store.schema).change_from(theirs.schema, self._renames)

    patch(SharedState, "change", by_name)
    patch(SharedState, "_require_the_groups_topics", lambda _: None)


def discard_clicks_that_a_worker_cannot_count(patch):
    add = Intake._add_views
    patch(Intake, "_add_views", lambda self, *rest: self._events and add(self, *rest))


@pytest.mark.parametrize(
    "spoil",
    [
        swap_the_commit_order,
        let_timestamps_overrule_erasures,
        forget_an_erasure_when_the_reader_returns,
        convert_records_by_each_nodes_own_config,
        discard_clicks_that_a_worker_cannot_count,
    ],
)
def test_a_fault_is_caught(monkeypatch, spoil):
    spoil(monkeypatch.setattr)
    with pytest.raises(AssertionError):
        list(map(simulate, range(1, 160)))
