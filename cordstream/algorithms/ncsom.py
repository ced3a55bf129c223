"""NCSOM, a batch self-organising map for levels (Chen and Marques 2005), and its similarity map.

A step finds each point's nearest neuron, sums the histograms per neuron and smooths them over
the grid. Neurons keep their unrounded histograms: rounding them at each step, as printed, leaves
one distinct neuron on sparse data. Counts are damped, or the few commonest profiles would take
dozens of neurons between them.
"""

import math
from dataclasses import replace

import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.points import Points
from cordstream.compiled import Array

SIDE = 12
STEPS = 20
FINAL_RADIUS = 0.55
_DAMPING = 0.85  # the power that counts are raised to
_WARM_RADIUS, _WARM_STEPS = 0.8, 6


def grid_offsets(side: int) -> Array:
    """[neuron, neuron, 2]: how many rows and columns apart. Neurons are numbered row by row."""
    places = np.indices((side, side)).reshape(2, -1).T
    return np.asarray(np.abs(places[:, None] - places))


def side_of(neurons: Array) -> int:
    return math.isqrt(len(neurons))


def step(points: Points, neurons: Array, radius: float) -> Array:
    side = side_of(neurons)
    histograms = points.histograms(points.labels(neurons), len(neurons))
    # A Gaussian over the grid is one over the rows times one over the columns.
    bell = np.exp(-((np.arange(side)[:, None] - np.arange(side)) ** 2) / (2 * radius**2))
    by_row = (bell @ histograms.reshape(side, -1)).reshape(side, side, -1)
    return points.geometry.normalise((bell @ by_row).reshape(neurons.shape), neurons)


def train(points: Points, side: int, rng: np.random.Generator, steps: int = STEPS) -> Array:
    """[neuron, cell]: a new map, with the radius shrinking from a third of the side."""
    points = _damped(points)
    drawn = rng.choice(len(points), side * side, p=points.counts / points.users)
    neurons = points.centroids(points.shares(drawn))
    for radius in np.geomspace(max(side / 3, FINAL_RADIUS), FINAL_RADIUS, steps):
        neurons = step(points, neurons, radius)
    return neurons


def resume(points: Points, neurons: Array) -> Array:
    """Follow the data from a checkpoint, gently enough that the picture stays put."""
    points = _damped(points)
    for radius in np.geomspace(_WARM_RADIUS, FINAL_RADIUS, _WARM_STEPS):
        neurons = step(points, neurons, radius)
    return neurons


def _damped(points: Points) -> Points:
    return replace(points, counts=points.counts**_DAMPING)


def similarity_map(geometry: Geometry, neurons: Array) -> Array:
    """Each neuron's mean distance to the four beside it. Low ground is a cluster."""
    beside = grid_offsets(side_of(neurons)).sum(axis=2) == 1
    return np.asarray(
        (geometry.between(neurons, neurons) * beside).sum(axis=1) / beside.sum(axis=1)
    )


def basins(heights: Array, users: Array) -> Array:
    """The neuron at the bottom of each peopled basin of a similarity map, most users first."""
    around = grid_offsets(side_of(heights)).max(axis=2) <= 1
    bottom = np.where(around, heights, np.inf).argmin(axis=1)
    for _ in range(len(heights).bit_length()):
        bottom = bottom[bottom]
    drained = np.bincount(bottom, users, len(heights))
    return np.argsort(-drained, kind="stable")[: np.count_nonzero(drained)]


def propose(points: Points, neurons: Array) -> Array:
    """Starting centroids, one for each cluster that the map shows."""
    users = points.users_near(neurons)
    return np.asarray(neurons[basins(similarity_map(points.geometry, neurons), users)])
