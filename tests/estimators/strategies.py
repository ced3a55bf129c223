"""Small tables over mixed schemas, and distances stated plainly."""

import numpy as np
from hypothesis import strategies as st

from cordstream.algorithms.geometry import Geometry
from cordstream.schema.topics import UNKNOWN, Schema, Topic


@st.composite
def mixed_tables(draw, most_topics=6):
    """A geometry, ranks with unknowns, and whole weights. The first profile knows every topic."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    sizes = rng.integers(2, 7, draw(st.integers(1, most_topics)))
    topics = [
        Topic(f"t{t}", tuple(range(size)), bool(rng.random() < 0.7), float(rng.integers(1, 4)))
        for t, size in enumerate(sizes)
    ]
    levels = rng.integers(0, sizes, (draw(st.integers(1, 40)), len(sizes))).astype(np.uint8)
    levels[1:][rng.random(levels[1:].shape) < draw(st.sampled_from([0, 0.3]))] = UNKNOWN
    return Geometry(Schema(tuple(topics))), levels, rng.integers(1, 4, len(levels)).astype(float)


def distances(geometry, levels, others):
    """[profile, other]: Σ δ over the topics known in both."""
    total = np.zeros((len(levels), len(others)))
    for topic, a, b in zip(geometry.schema.topics, levels.T, others.T, strict=True):
        apart = np.abs(a[:, None].astype(int) - b)
        both = (a[:, None] != UNKNOWN) & (b != UNKNOWN)
        total += topic.weight * both * (apart if topic.ordered else apart > 0)
    return total
