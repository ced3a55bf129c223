import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cordstream import CFTree, FuzzyCentroids
from cordstream.estimators.summary import Reservoir
from cordstream.estimators.tables import Table
from cordstream.schema.errors import InputError
from cordstream.schema.topics import UNKNOWN, Schema, Topic

SCALE = ["no", "some", "high"]


def topics(X, **parameters):
    return CFTree(8, **parameters).fit(X).schema_.topics


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, bool])
def test_an_array_of_bytes_is_not_copied(dtype):
    X = np.ones((4, 3), dtype)
    assert np.shares_memory(Table.read(X).codes, X)


@given(
    st.lists(st.integers(-2, 65) | st.floats(width=16), min_size=6, max_size=6),
    st.sampled_from(["f2", "f4", "f8", ">f8"]),
    st.sampled_from("CF"),
)
def test_numbers_are_ranks_or_unknown_or_refused(values, dtype, order):
    X = np.array(np.reshape(values, (3, 2)), dtype, order=order)
    unknown = np.isnan(X) | (X == -1)
    right = unknown | np.isin(X, np.arange(64))
    ranks = Table.read(np.where(right, X, 7).astype(dtype, order)).codes
    np.testing.assert_array_equal(ranks, np.where(unknown, UNKNOWN, np.where(right, X, 7)))
    if not right.all():
        with pytest.raises(InputError, match="whole ranks"):
            Table.read(X)


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "i8", "u8"])
def test_a_wide_integer_does_not_wrap(dtype):
    X = np.array([[1, 9, 63, 9]], dtype)
    assert Table.read(X[:, ::2]).codes.tolist() == [[1, 63]]
    with pytest.raises(InputError, match="not 257"):
        Table.read(X + 256)


def test_a_mixed_frame_brings_its_own_schema():
    frame = pd.DataFrame(
        {
            "news": pd.Categorical(["high", None], SCALE, ordered=True),
            "stars": pd.Categorical([5, 1], [1, 3, 5], ordered=True),
            "age": pd.cut([20, 70], [0, 40, 99]),
            "device": ["tv", "phone"],
            "member": pd.array([True, None], "boolean"),
            "visits": [3, 0],
            "site": pd.Categorical(["a", "a"]),
        },
        index=["u1", "u2"],
    )
    assert topics(frame) == (
        Topic("news", tuple(SCALE)),
        Topic("stars", (1, 3, 5)),
        Topic("age", ("(0, 40]", "(40, 99]")),
        Topic("device", ("phone", "tv"), ordered=False),
        Topic("member", (0, 1, 2, 3)),
        Topic("visits", (0, 1, 2, 3)),
        Topic("site", ("a", "(none)"), ordered=False),
    )
    ranks = Table.read(frame).ranks(Schema(topics(frame)))
    assert ranks.tolist() == [[2, 2, 0, 1, 1, 3, 0], [UNKNOWN, 0, 1, 0, UNKNOWN, 0, 0]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_and_levels_are_matched_by_name(frame):
    tree = CFTree(8, levels=SCALE).fit(frame({"a": ["no", "high"], "b": ["some", "no"]}))
    later = frame({"user": ["u2", "u1"], "b": ["no", None], "a": ["high", "no"]})
    assert tree.predict(later).tolist() == [1, 0]
    with pytest.raises(InputError, match="no column for the topic 'b'"):
        tree.predict(frame({"a": ["no"]}))
    with pytest.raises(InputError, match="topic 'a' has no level 'hihg'"):
        tree.predict(frame({"a": ["hihg"], "b": ["no"]}))


def test_a_polars_categorical_is_unordered_and_holds_only_its_own_words():
    pl.Series([f"other {n}" for n in range(100)], dtype=pl.Categorical)
    frame = pl.DataFrame({"device": pl.Series(["tv", None, "phone"], dtype=pl.Categorical)})
    assert topics(frame) == (Topic("device", ("phone", "tv"), ordered=False),)


def test_parameters_make_a_mixed_schema():
    assert topics(
        [["high", 1, 0], [None, 0, 1]],
        levels=[SCALE, 4, 2],
        unordered=["x1"],
        topic_weights={2: 3},
        positions={"x0": [0, 1, 5], "x2": "frequency"},
    ) == (
        Topic("x0", tuple(SCALE), positions=(0, 1, 5)),
        Topic("x1", (0, 1, 2, 3), ordered=False),
        Topic("x2", (0, 1), weight=3, positions="frequency"),
    )


@pytest.mark.parametrize(
    ("parameters", "distances"),
    [
        ({}, [0, 1, 2]),
        ({"unordered": [0]}, [0, 1, 1]),
        ({"topic_weights": [2.5]}, [0, 2.5, 5]),
        ({"positions": [0, 1, 10]}, [0, 1, 10]),
    ],
)
def test_the_schema_sets_the_distance(parameters, distances):
    model = FuzzyCentroids(1, levels=3, **parameters).fit([[0]])
    np.testing.assert_allclose(model.transform([[0], [1], [2]])[:, 0], distances)


def test_frequency_positions_come_from_the_weighted_rows():
    model = FuzzyCentroids(3, positions="frequency").fit([[0], [1], [2]], sample_weight=[6, 2, 2])
    # The centres are 0.3, 0.7 and 0.9, stretched to span two steps.
    np.testing.assert_allclose(np.sort(model.transform([[0]])[0]), [0, 4 / 3, 2], atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"levels": [3]}, "levels has 1 items, but X has 2 topics"),
        ({"levels": [1, 2]}, "a count from 2 to 64"),
        ({"levels": "five"}, "a count from 2 to 64"),
        ({"unordered": ["x9"]}, "unordered: no topic 'x9'"),
        ({"topic_weights": [1, 0]}, "weight must be between"),
        ({"topic_weights": {0: "a"}}, "must be numbers"),
        ({"positions": [1, 0]}, "positions must rise"),
        ({"positions": "even"}, "positions must be"),
        ({"levels": Schema.uniform("ab", SCALE), "unordered": [0]}, "a Schema already sets"),
        ({"levels": Schema.uniform("abc", SCALE)}, "expecting 3 features"),
    ],
)
def test_a_bad_schema_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        topics([[0, 1]], **parameters)


def test_a_column_of_ids_is_refused():
    with pytest.raises(InputError, match="column 'user' has 100 levels"):
        topics(pd.DataFrame({"user": [f"u{n}" for n in range(100)]}))


def test_a_sample_is_bounded_and_keeps_each_parts_weight():
    sample = Reservoir.empty(2000, 1, np.random.default_rng(0))
    sample.add(np.zeros((1500, 1), np.uint8))
    assert sample.weights.tolist() == [1] * 1500
    sample.add(np.ones((1, 1), np.uint8), np.array([40_000]))
    for part in (2, 3):
        sample.add(np.full((30_000, 1), part, np.uint8))
    assert len(sample.rows) == 2000
    masses = np.bincount(sample.rows[:, 0], sample.weights)
    np.testing.assert_allclose(masses, [1500, 40_000, 30_000, 30_000], rtol=0.08, atol=500)
