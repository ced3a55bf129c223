"""Generated schemas and profiles, and the formulas that the kernels must agree with."""

import numpy as np
from hypothesis import strategies as st

from cordstream.algorithms.geometry import Geometry
from cordstream.schema.topics import UNKNOWN, Schema, Topic


@st.composite
def mixed_data(draw, most_rows=60, most_topics=6):
    """A geometry of mixed topics, profiles with unknowns, and a random generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    topics = []
    for t in range(draw(st.integers(1, most_topics))):
        size, kind = int(rng.integers(2, 7)), rng.choice(["equal", "given", "unordered"])
        positions = (
            tuple(np.cumsum(rng.uniform(0.5, 2, size)).tolist()) if kind == "given" else "equal"
        )
        weight = float(rng.choice([1, 1, 2.5]))
        topics.append(
            Topic(f"t{t}", tuple(range(size)), bool(kind != "unordered"), weight, positions)
        )
    schema = Schema(tuple(topics))
    levels = rng.integers(0, schema.sizes, (draw(st.integers(1, most_rows)), len(schema)), np.uint8)
    levels[rng.random(levels.shape) < draw(st.sampled_from([0, 0.2, 0.7]))] = UNKNOWN
    return Geometry(schema), levels, rng


def random_centroids(geometry, k, rng):
    return np.hstack([rng.dirichlet(np.ones(size), k) for size in geometry.sizes])


def delta(topic):
    ranks = np.arange(len(topic.levels))
    if not topic.ordered:
        return topic.weight * (ranks[:, None] != ranks)
    positions = ranks if topic.positions == "equal" else np.array(topic.positions)
    return topic.weight * np.abs(positions[:, None] - positions)


def one_hot(geometry, levels):
    return (
        np.hstack([levels[:, [t]] == np.arange(size) for t, size in enumerate(geometry.sizes)])
        * 1.0
    )


def distances(geometry, levels, centroids, energy=True):
    """[profile, centroid]: Σ w δ over known topics, less ½ Σ Σ w w δ for the energy distance."""
    total = np.zeros((len(levels), len(centroids)))
    parts = geometry.split(one_hot(geometry, levels)), geometry.split(centroids)
    for topic, x, w in zip(geometry.schema.topics, *parts, strict=True):
        spread = 0.5 * np.einsum("ks,kt,st->k", w, w, delta(topic))
        total += x @ delta(topic) @ w.T - energy * x.sum(axis=1, keepdims=True) * spread
    return total
