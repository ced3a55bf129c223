import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from cordstream import NCSOM, CFTree, Cord, FuzzyCentroids
from cordstream.schema.errors import InputError
from cordstream.schema.memberships import WHOLE
from cordstream.store import Reader
from tests.estimators.states import fill
from tests.support.data import LEVELS, planted

X, GROUPS = planted(6000, 20, 5, unknown=0.05)


@pytest.fixture(scope="module")
def model():
    return Cord(5, levels=LEVELS, max_entries=1024, random_state=0).fit(X)


def test_it_gives_the_daemons_answers(model):
    rows, (ids, weights) = model.model_.score(X).rows, model.memberships(X)
    np.testing.assert_array_equal(model.segment_ids_[ids], np.c_[rows["first"], rows["second"]])
    np.testing.assert_allclose(weights[:, 0], rows["weight"] / WHOLE, atol=1 / WHOLE)
    two = np.sort(model.transform(X), axis=1)[:, :2]
    np.testing.assert_allclose(weights[:, 0], two[:, 1] / two.sum(axis=1), atol=1e-4)
    assert model.score(X) == pytest.approx(-two[:, 0].mean(), rel=1e-4)


def test_partial_fit_keeps_ids_and_gives_a_new_audience_a_new_one():
    old, model = X[GROUPS < 4], Cord(levels=5, max_entries=1024, random_state=0)
    before = model.partial_fit(old[:2000]).segment_ids_[model.predict(old)]
    for part in (old[2000:3000], old[3000:], X[GROUPS == 4]):
        model.partial_fit(part)
        assert np.mean(model.segment_ids_[model.predict(old)] == before) > 0.999
    assert set(model.segment_ids_[model.labels_]) == {5}
    assert model.counts_.sum() == len(X)


def test_a_bad_batch_leaves_the_model_as_it_was():
    model = Cord(2, levels=5, random_state=0).fit(X[:100])
    with pytest.raises(InputError, match="ranks 0 to 4"):
        model.partial_fit(np.vstack([X[:50], np.full(20, 9, np.uint8)]))
    assert model.partial_fit(X[:0]).counts_.sum() == 100


def test_chunks_fit_like_the_whole():
    model = Cord(5, levels=5, random_state=0).fit_chunks(np.array_split(X, 7))
    assert adjusted_rand_score(GROUPS, model.predict(X)) > 0.99
    assert (model.model_.version, model.counts_.sum()) == (1, len(X))


def test_segments_are_no_more_than_the_users_allow():
    assert Cord(12).fit([[0, 1], [0, 1], [1, 0]]).n_segments_ == 2
    assert Cord(5, min_segment_users=40, random_state=0).fit(X[:100]).counts_.min() >= 40
    ids, weights = Cord(1).fit(X).memberships(X[:1])
    assert (ids.tolist(), weights.tolist()) == ([[0, -1]], [[1, 0]])
    with pytest.raises(InputError, match="no known level"):
        Cord().fit([[-1, -1]])


def test_a_fitted_model_seeds_a_state_and_comes_back_from_it(model, tmp_path):
    model.seed_state(tmp_path / "state")
    with Reader(tmp_path / "state") as reader:
        np.testing.assert_array_equal(reader.model.score(X).rows, model.model_.score(X).rows)
    loaded = Cord.from_state(tmp_path / "state")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.counts_.sum() == 0


def test_a_loaded_state_goes_on_from_its_summary(model, tmp_path):
    model.seed_state(tmp_path)
    fill(tmp_path, X)
    loaded = Cord.from_state(tmp_path, n_segments=5).partial_fit(X[:500])
    assert loaded.counts_.sum() == len(loaded.sample_.rows) == len(X) + 500
    np.testing.assert_array_equal(loaded.segment_ids_, model.segment_ids_)


def test_a_map_starts_fuzzy_centroids_on_a_trees_entries():
    tree = CFTree(512, levels=5).fit(X)
    start = NCSOM(8, levels=5, random_state=0).fit(X).proposal_
    model = FuzzyCentroids(len(start), init=start, levels=5)
    labels = model.fit(tree.reference_vectors_, sample_weight=tree.counts_).predict(X)
    assert all(len(set(GROUPS[labels == label])) == 1 for label in set(labels))
    assert tree.histograms_.sum() == np.count_nonzero(X < 5)


def test_a_tree_keeps_its_cap_in_bytes_over_many_batches():
    tree = CFTree(max_bytes=100_000, levels=5)
    for part in np.array_split(X, 60):
        tree.partial_fit(part)
    assert tree.nbytes_ <= 100_000
    assert tree.counts_.sum() == len(X)
    assert tree.radii_ == sorted(tree.radii_) != []


def test_the_engine_does_not_load_scikit_learn():
    code = "import sys, cordstream.model.refinement; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "cordstream.algorithms.rtc" in loaded
    assert not {"sklearn", "scipy.optimize", "scipy.sparse"} & set(loaded)


def test_more_threads_give_the_same_memberships(monkeypatch):
    levels = planted(300_000, 6, 4)[0]
    model, results = Cord(4, levels=5, random_state=0).fit(levels[:2000]), []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(model.memberships(levels))
    np.testing.assert_equal(*results)
