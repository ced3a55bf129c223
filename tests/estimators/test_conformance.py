"""What every estimator must do."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import estimator_checks_generator

from cordstream import NCSOM, RTC, CFTree, Cord, FuzzyCentroids, OrdinalTiers
from cordstream.schema.errors import InputError
from cordstream.schema.topics import UNKNOWN
from tests.support.data import LEVELS, planted

DEFAULTS = [
    Cord(3, map_side=3, max_entries=512, random_state=0),
    CFTree(512),
    FuzzyCentroids(3, n_init=3, random_state=0),
    NCSOM(3, max_entries=512, random_state=0),
    RTC(2, max_entries=512, random_state=0),
    OrdinalTiers(),
]
VARIANTS = [
    Cord(map="rtc", map_side=4, random_state=0),
    CFTree(32, rule="paper"),
    FuzzyCentroids(3, 1.2, "expected", "all", n_init=3, random_state=0),
    NCSOM(3, rule="paper", random_state=0),
    RTC(None, random_state=0),
    RTC(2, temperature=0.3, rule="paper", random_state=0),
    OrdinalTiers(rule="paper"),
]
# These feed fractions or negative numbers, which are no ranks. Tests below do their jobs.
NOT_ON_RANKS = (
    "check_clustering",
    "check_positive_only_tag_during_fit",
    "check_sample_weight_equivalence_on_dense_data",
    "check_array_api_input",
)
X, GROUPS = planted(300, 12, 3, unknown=0.1)
NAMES = [f"topic {t}" for t in range(12)]


def applicable_checks():
    for estimator in DEFAULTS:
        for checked, check in estimator_checks_generator(estimator):
            name = getattr(check, "func", check).__name__
            if name not in NOT_ON_RANKS:
                yield pytest.param(checked, check, id=f"{type(estimator).__name__}-{name}")


@pytest.mark.parametrize(("checked", "check"), list(applicable_checks()))
def test_scikit_learns_checks(checked, check):
    check(checked)


@pytest.fixture(params=DEFAULTS + VARIANTS, ids=lambda e: " ".join(repr(e).split()))
def estimator(request):
    return clone(request.param)


def words():
    names = np.array([*LEVELS, None], object)[np.minimum(X, 5)]
    return dict(zip(NAMES, names.T.tolist(), strict=True))


def test_every_spelling_of_a_table_gives_the_same_labels(estimator):
    floats = np.where(X == UNKNOWN, np.nan, X)
    spellings = [
        X.view(np.int8),
        X.view(np.int8).astype(int).tolist(),
        floats,
        np.asfortranarray(floats, np.float32),
        pd.DataFrame(floats).astype("Int64"),
        pd.DataFrame(words()).astype(pd.CategoricalDtype(LEVELS, ordered=True)),
        pl.DataFrame(words()).cast(pl.Enum(LEVELS)),
    ]
    expected = estimator.fit(X).predict(X)
    for table in spellings:
        np.testing.assert_array_equal(clone(estimator).fit(table).predict(table), expected)


def test_labels_are_predictions_and_a_wholly_unknown_profile_has_none(estimator):
    table = np.vstack([X, np.full(12, UNKNOWN, np.uint8)])
    labels = estimator.fit(table).predict(table)
    assert labels[-1] == -1
    assert labels[:-1].min() >= 0
    assert estimator.predict(X[:0]).shape == (0,)
    if not isinstance(estimator, CFTree):
        np.testing.assert_array_equal(estimator.labels_, labels)


def test_it_pickles_and_goes_on(estimator):
    copy = pickle.loads(pickle.dumps(estimator.fit(X[:200])))
    np.testing.assert_array_equal(copy.predict(X), estimator.predict(X))
    if hasattr(estimator, "partial_fit"):
        assert copy.partial_fit(X[200:]).counts_.sum() == 300
        assert estimator.counts_.sum() == 200


def test_it_ends_a_pipeline(estimator):
    views = np.random.default_rng(0).gamma(2, 2, (100, 4))
    pipeline = make_pipeline(KBinsDiscretizer(5, encode="ordinal", strategy="uniform"), estimator)
    ranks = pipeline.fit(views)[0].transform(views)
    np.testing.assert_array_equal(
        pipeline.predict(views), clone(estimator).fit(ranks).predict(ranks)
    )


@pytest.mark.parametrize("default", DEFAULTS, ids=lambda e: type(e).__name__)
def test_a_weight_is_that_many_rows(default):
    rows, weights = X[:60], np.random.default_rng(0).integers(0, 4, 60)
    weighted = clone(default).set_params(levels=5).fit(rows, sample_weight=weights)
    repeated = clone(weighted).fit(np.repeat(rows, weights, axis=0))
    np.testing.assert_array_equal(weighted.predict(X), repeated.predict(X))
    if hasattr(default, "transform"):
        np.testing.assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-4)
    else:
        np.testing.assert_array_equal(weighted.counts_, repeated.counts_)


@pytest.mark.parametrize("scale", [1, 1 / 300])
@pytest.mark.parametrize("clusterer", [Cord(), Cord(3), FuzzyCentroids(3), RTC(None)], ids=repr)
def test_planted_groups_are_found_whatever_the_unit_of_weight(clusterer, scale):
    fitted = clone(clusterer).set_params(random_state=0).fit(X, sample_weight=np.full(300, scale))
    assert adjusted_rand_score(GROUPS, fitted.labels_) > 0.95


@pytest.mark.parametrize(
    "soft", [DEFAULTS[n] for n in (0, 2, 3, 5)], ids=lambda e: type(e).__name__
)
def test_the_three_views_of_memberships_agree(soft):
    fitted, table = clone(soft).fit(X), np.vstack([X, np.full(12, UNKNOWN, np.uint8)])
    (ids, weights), shares = fitted.memberships(table), fitted.predict_proba(table)
    np.testing.assert_array_equal(ids[:, 0], fitted.predict(table))
    np.testing.assert_array_equal(np.take_along_axis(shares, ids, 1) * (ids >= 0), weights)
    np.testing.assert_array_equal(shares.sum(axis=1), [1] * 300 + [0])
    assert (weights[:, 0] >= weights[:, 1]).all()


def test_parameters_may_be_numpys_numbers(estimator):
    numbers = {k: np.int64(v) for k, v in estimator.get_params().items() if isinstance(v, int)}
    again = clone(estimator).set_params(levels=np.full(12, 5), **numbers).fit(X)
    np.testing.assert_array_equal(again.predict(X), estimator.fit(X).predict(X))


def test_a_transform_can_be_a_frame():
    frame = pd.DataFrame(X, columns=NAMES)
    distances = Cord(2).set_output(transform="pandas").fit_transform(frame)
    assert list(distances) == ["cord0", "cord1"]
    assert list(OrdinalTiers().set_output(transform="pandas").fit_transform(frame)) == NAMES


def test_one_profile_is_enough(estimator):
    assert estimator.fit([[1, 2]]).predict([[1, 2], [0, 0]]).min() >= 0


@pytest.mark.parametrize(
    ("table", "weights", "message"),
    [
        ([[0, 5]], None, "topic 'x1' has ranks 0 to 4, not 5"),
        ([[0, 1.5]], None, "whole ranks .* not 1.5"),
        ([[0, np.inf]], None, "not inf"),
        ([[0, 255]], None, "not 255"),
        (np.array([[0, -2]], np.int8), None, "not -2"),
        ([0, 1], None, "a row per user"),
        (np.empty((0, 2)), None, "no rows"),
        ([[0, 1]], [-1], "not negative"),
        ([[0, 1]], [np.nan], "finite"),
        ([[0, 1]], [1, 1], "as many weights"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_fitted(estimator, table, weights, message):
    with pytest.raises(InputError, match=message):
        estimator.set_params(levels=5).fit(table, sample_weight=weights)
    with pytest.raises(NotFittedError):
        estimator.predict([[0, 1]])


@pytest.mark.parametrize(
    "wrong",
    [
        Cord(0),
        Cord("many"),
        Cord(map="som"),
        CFTree(4),
        FuzzyCentroids(fuzzifier=1),
        NCSOM(side=1),
        RTC(alpha=2),
        OrdinalTiers(rule="printed"),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(wrong):
    with pytest.raises(InputError, match=rf"^{type(wrong).__name__}\(\w+="):
        wrong.fit(X)
