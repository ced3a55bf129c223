import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from cordstream.algorithms import cf_nodes, fuzzy_centroids
from cordstream.algorithms.cf_entries import FREE, MIXED, PROTECTED
from cordstream.algorithms.cf_nodes import BRANCHING
from cordstream.algorithms.cf_tree import Tree
from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.nearest import ProfileScorer
from cordstream.schema.errors import CordstreamError, InputError
from cordstream.schema.topics import UNKNOWN
from tests.support.data import planted, schema_of
from tests.support.strategies import mixed_data, one_hot


def tree_of(topics, **limits):
    return Tree(Geometry(schema_of(topics)), **limits)


def noise(rows, topics, seed=0):
    return np.random.default_rng(seed).integers(0, 5, (rows, topics), np.uint8)


def check(tree, levels, handles):
    """The tree is balanced and linked both ways, and each entry is the sum of its own users."""
    nodes, entries, state = tree.nodes, tree.entries, tree.nodes.state[0]
    layer, used = [state["root"]], 0
    for depth in range(state["height"], 0, -1):
        links, below, used = nodes.leaves if depth == 1 else nodes.parents, [], used + len(layer)
        for node in layer:
            children = nodes.children[node, : nodes.sizes[node]]
            assert len(children) < BRANCHING
            assert len(children) or node == state["root"]
            assert (links[children] == node).all()
            if depth == 1:
                assert (entries.codes[children] == nodes.codes[node, :, : len(children)].T).all()
            below += children.tolist()
        layer = below
    assert sorted(layer) == np.flatnonzero(~np.isin(entries.kinds, [FREE, PROTECTED])).tolist()
    assert used + state["free_nodes"] == len(nodes.sizes)

    joined, expected = tree.entry_of(handles), np.zeros_like(entries.histograms)
    np.add.at(expected, joined, one_hot(tree.geometry, levels))
    np.testing.assert_array_equal(entries.histograms, expected)
    np.testing.assert_array_equal(entries.counts, np.bincount(joined, minlength=tree.capacity))
    np.testing.assert_array_equal(entries.counts > 0, entries.kinds != FREE)
    np.testing.assert_array_equal(
        entries.holders, np.bincount(handles, minlength=len(entries.holders))
    )
    single = entries.kinds != MIXED
    assert ((expected == 0) | (expected == entries.counts[:, None]))[single].all()


@given(
    mixed_data(most_rows=3000, most_topics=24),
    st.sampled_from([8, 40, 1500]),
    st.lists(
        st.sampled_from(["absorb", "absorb", "retract", "empty", "rebuild", "reload"]), max_size=12
    ),
)
def test_invariants_hold_after_any_sequence(drawn, capacity, actions):
    geometry, pool, rng = drawn
    tree, levels, handles = Tree(geometry, capacity), pool[:0], np.empty(0, np.int32)
    for action in actions:
        if action == "absorb":
            more = pool[(len(pool) * rng.random(len(pool)) ** 3).astype(int)]
            levels, handles = np.vstack([levels, more]), np.r_[handles, tree.absorb(more)]
        elif action == "rebuild":
            tree.rebuild()
        elif action == "reload":
            dump, tree = tree.dump(), Tree(geometry, capacity)
            tree.load(dump)
        else:
            going = rng.random(len(levels)) < (0.5 if action == "retract" else 1)
            tree.retract(levels[going], handles[going])
            levels, handles = levels[~going], handles[~going]
        check(tree, levels, handles)


@given(st.integers(1, 40), st.sampled_from([0, 0.3]), st.integers(0, 99))
def test_the_distance_is_the_rank_distance(topics, unknown, seed):
    levels = planted(BRANCHING - 1, topics, 9, seed, unknown=unknown)[0]
    tree = tree_of(topics, max_entries=64)
    joined, found = tree.entry_of(tree.absorb(levels)), np.empty(BRANCHING, np.int64)
    cf_nodes._measure(tree.nodes, 0, tree.entries.codes[joined[0]], found)
    known = levels != UNKNOWN
    apart = (np.abs(levels.astype(int) - levels[0]) * (known & known[0])).sum(axis=1)
    # A topic that only one of the two knows costs one step.
    assert found[joined].tolist() == (apart + (known != known[0]).sum(axis=1)).tolist()


def test_identical_rows_share_one_entry_at_radius_0():
    tree, levels = tree_of(5, max_entries=8), np.ones((10_000, 5), np.uint8)
    check(tree, levels, tree.absorb(levels))
    assert (len(tree.live), tree.radius) == (1, 0)


def test_uniform_noise_fits_a_tiny_cap():
    tree, levels = tree_of(20, max_bytes=24_000), noise(20_000, 20)
    check(tree, levels, tree.absorb(levels))
    assert tree.capacity < 20
    with pytest.raises(InputError, match="needs at least"):
        tree_of(20, max_bytes=1000)


def test_a_tall_tree_splits_upward():
    tree, levels = tree_of(20, max_entries=30_000), noise(25_000, 20)
    check(tree, levels, tree.absorb(levels))
    assert tree.nodes.state[0]["height"] >= 4


def test_the_byte_cap_covers_a_rebuild():
    levels, cap = noise(50_000, 17), 4 * 2**20
    tree_of(17, max_entries=8).absorb(levels[:99])  # loads the kernels
    tracemalloc.start()
    tree = tree_of(17, max_bytes=cap)
    for start in range(0, len(levels), 500):
        tree.absorb(levels[start : start + 500])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tree.radius > 0
    assert 0.8 * cap < peak <= cap


def test_running_out_of_handles_loses_nobody():
    tree, levels = tree_of(4, max_entries=8), noise(4000, 4)
    handles = np.empty(len(levels), np.int32)
    for start in range(0, len(levels), 4):
        handles[start : start + 4] = tree.absorb(levels[start : start + 4])
        tree.rebuild()
        tree.nodes.state[0]["radius"] = 0  # so that entries keep opening
    assert tree.worn
    check(tree, levels, handles)


def test_a_common_profile_gets_its_own_entry_even_if_it_comes_late():
    tree, common = tree_of(12, max_entries=64), np.full((1000, 12), 2, np.uint8)
    tree.absorb(noise(5000, 12))
    [entry] = set(tree.entry_of(tree.absorb(common))[10:])
    assert (tree.radius > 4, tree.entries.kinds[entry]) == (True, PROTECTED)


def test_retracting_twice_is_refused():
    tree, levels = tree_of(3, max_entries=8), noise(1, 3)
    tree.retract(levels, handles := tree.absorb(levels))
    with pytest.raises(CordstreamError):
        tree.retract(levels, handles)


def test_dense_groups_leave_the_tree_a_quarter_full():
    levels, labels = planted(1_000_000, 50, 12)
    tree = tree_of(50, max_entries=4096, expected_users=len(levels))
    tree.absorb(levels)
    fit = fuzzy_centroids.cold_fit(tree.points(), 12, np.random.default_rng(0))
    assert len(tree.live) >= 1024
    assert (
        adjusted_rand_score(labels, ProfileScorer(tree.geometry, fit.centroids)(levels).which[:, 0])
        >= 0.95
    )
