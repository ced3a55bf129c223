import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cordstream.profiles.counter import EventCounter
from cordstream.profiles.events import Events
from cordstream.profiles.settings import EventSettings
from cordstream.profiles.users import UserIndex, fingerprints, numbered
from cordstream.schema.texts import Texts
from cordstream.schema.units import Duration
from tests.support.data import schema_of

VIEWS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(1, 9000)), max_size=30)


def add(counter, counters, views):
    """Views are (user, topic, ts, mark)."""
    rows, topics, ts, marks = np.array(views, np.int64).reshape(-1, 4).T
    events = Events(numbered(rows), topics, ts, np.ones(len(rows)), marks, rows)
    return counter.add(counters, rows, events)


@given(VIEWS, st.sampled_from([None, Duration(1)]), st.randoms())
def test_order_batching_and_repeats_leave_the_formula_true(views, half_life, random):
    counter = EventCounter(EventSettings(half_life=half_life), schema_of(2))
    arrivals = [(*view, mark) for mark, view in enumerate(views, 1)] * 2
    random.shuffle(arrivals)
    counters, split = np.zeros(3, counter.dtype), random.randint(0, len(arrivals))
    repeats = add(counter, counters, arrivals[:split]) + add(counter, counters, arrivals[split:])

    latest = [max((ts for user, _, ts in views if user == row), default=0) for row in range(3)]
    expected = np.zeros((3, 2))
    for user, topic, ts in views:
        expected[user, topic] += 0.5 ** ((latest[user] - ts) / 1000) if half_life else 1
    assert (repeats, counters["latest"].tolist()) == (len(views), latest)
    np.testing.assert_allclose(counters["counts"], expected, rtol=1e-5)
    assert (counter.levels(counters) == np.digitize(expected + 0.5001, [1, 2, 4, 8])).all()


@pytest.mark.parametrize(("between", "caught"), [(31, 1), (32, 0)])
def test_a_repeat_is_caught_among_the_last_32_events(between, caught):
    counter = EventCounter(EventSettings(), schema_of(2))
    views = [(0, 0, 1, mark) for mark in (*range(1, between + 2), 1)]
    assert add(counter, np.zeros(1, counter.dtype), views) == caught


def test_counters_may_be_a_field_of_larger_records():
    counter = EventCounter(EventSettings(), schema_of(3))
    records = np.zeros(2, [("flag", "u1"), ("counters", counter.dtype)])
    add(counter, records["counters"], [(1, 2, 5, 0), (1, 2, 5, 0)])
    assert counter.levels(records["counters"]).tolist() == [[0, 0, 0], [0, 0, 2]]


@pytest.mark.parametrize("view", [(1, 0, 1, 0), (-1, 0, 1, 0), (0, 2, 1, 0)])
def test_the_kernel_is_kept_within_bounds(view):
    counter = EventCounter(EventSettings(), schema_of(2))
    with pytest.raises(IndexError):
        add(counter, np.zeros(1, counter.dtype), [view])


def test_stored_marks_keep_their_meaning():
    state = 0xAF63DC4C8601EC8C  # the published FNV-1a of "a"
    state = (state ^ state >> 32) * 0x9E3779B97F4A7C15 % 2**64
    assert fingerprints(Texts.of(["a"])).tolist() == [state ^ state >> 32]


def test_the_index_agrees_with_a_dict_as_it_grows():
    index, known, rng = UserIndex(), {}, np.random.default_rng(0)
    for size in (0, 1, 700, 5000, 200_000, 50):  # enough ids for their 31-bit tags to collide
        ids = numbered(rng.integers(0, 400_000, size))
        assert index.rows(ids).tolist() == [known.setdefault(i, len(known)) for i in ids.tolist()]
    assert index.ids().tolist() == list(known)
