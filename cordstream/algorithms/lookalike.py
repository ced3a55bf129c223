"""Lookalikes: a table with a score for each level of each topic, fitted to some seed users.

The fit is a logistic regression of the seeds against a sample of everyone. An ordered topic has a
parameter for each step up its scale, so that neighbouring levels get similar scores.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.schema.audiences import ScoreTable
from cordstream.schema.topics import Schema

SCALE = 1000  # of stored scores, which are whole numbers so that every node gets the same sums
_PENALTY = 10.0
_LOTS = 2**16


def offsets_of(schema: Schema) -> Array:
    """Where each topic's cells start. It has one for each level, and then one for unknown."""
    return np.cumsum([0, *(size + 1 for size in schema.sizes)])


class Design:
    """Profiles as a sparse matrix [profile, cell]. A lowest level has no entry, and scores 0."""

    def __init__(self, schema: Schema, levels: Array) -> None:
        from scipy import sparse  # slow to load, and only a fit needs it

        offsets, sizes = offsets_of(schema), np.array(schema.sizes)
        rows, topics = np.nonzero(levels)
        cells = offsets[topics] + np.minimum(levels[rows, topics], sizes[topics])
        ends = np.searchsorted(rows, np.arange(len(levels) + 1))
        shape = len(levels), offsets[-1]
        self.matrix = sparse.csr_array((np.ones(len(cells)), cells, ends), shape)
        blocks = [np.eye(len(topic.levels) + 1) for topic in schema.topics]
        for block, topic in zip(blocks, schema.topics, strict=True):
            block[:-1, :-1] = np.tri(len(block) - 1) if topic.ordered else block[:-1, :-1]
            block[:, 0] = 0
        self._steps = sparse.block_diag([*map(sparse.coo_array, blocks)], "csr")

    def fit(self, seeds: Array, others: Array, penalty: float = _PENALTY) -> Array:
        """Each cell's score, from each profile's weight as a seed and as one of everyone."""
        from scipy.optimize import minimize
        from scipy.special import expit

        matrix, steps, weights = self.matrix, self._steps, seeds + others
        prior = np.log(seeds.sum() / others.sum())
        curvature = weights * expit(prior) * expit(-prior)
        # In these units all parameters are about equally steep, which saves most of the steps.
        units = 1 / np.sqrt(np.r_[curvature.sum(), steps.T @ (matrix.T @ curvature) + penalty])

        def loss(scaled: Array) -> tuple[float, Array]:
            bias, own = (scaled * units)[0], (scaled * units)[1:]
            logits = matrix @ (steps @ own) + bias + prior
            errors = weights * expit(logits) - seeds
            value = weights @ np.logaddexp(0, logits) - seeds @ logits + penalty * own @ own / 2
            return value, np.r_[errors.sum(), steps.T @ (matrix.T @ errors) + penalty * own] * units

        options = {"maxiter": 100, "gtol": 0.02, "ftol": 1e-8}
        found = minimize(loss, np.zeros(len(units)), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(steps @ (found.x * units)[1:])


def table_of(schema: Schema, scores: Array, everyone: Array, reach: float) -> ScoreTable:
    """With the threshold that takes in this share of the profiles `everyone`."""
    parts = np.split(np.rint(scores * SCALE).astype(int), offsets_of(schema)[1:-1])
    own = {
        name: part.tolist() for name, part in zip(schema.names, parts, strict=True) if part.any()
    }
    [totals] = ScoreTables.of([ScoreTable(own, 0, 0)], schema).totals(everyone).T
    threshold = int(np.quantile(totals, 1 - reach, method="inverted_cdf"))
    tied = (reach - np.mean(totals > threshold)) / np.mean(totals == threshold)
    return ScoreTable(own, threshold, float(np.clip(tied, 0, 1)))


class ScoreTables(NamedTuple):
    """Several lookalikes, side by side."""

    scores: Array  # int32 [cell, table]
    offsets: Array
    thresholds: Array  # of the total times `_LOTS`, plus the user's lot

    @classmethod
    def of(cls, tables: Sequence[ScoreTable], schema: Schema) -> Self:
        offsets = offsets_of(schema)
        scores = np.zeros((offsets[-1], len(tables)), np.int32)
        for column, table in enumerate(tables):
            for t, name in enumerate(schema.names):
                if len(own := table.scores.get(name, ())) == offsets[t + 1] - offsets[t]:
                    scores[offsets[t] : offsets[t + 1], column] = own
        thresholds = [round((one.threshold + 1 - one.tied_share) * _LOTS) for one in tables]
        return cls(scores, offsets, np.array(thresholds, np.int64))

    def totals(self, levels: Array) -> Array:
        """int32 [profile, table]."""
        totals = np.zeros((len(levels), len(self.thresholds)), np.int32)
        _add_scores(np.ascontiguousarray(levels), self.scores, self.offsets, totals)
        return totals

    def members(self, levels: Array, hashes: Any) -> Array:
        """uint8 [table, profile]. Among equal totals, a hash of the user's id draws the lot."""
        members = np.empty((len(self.thresholds), len(levels)), np.uint8)
        _over(self.totals(levels), np.ascontiguousarray(hashes), self.thresholds, members)
        return members


@kernel
def _add_scores(levels: Array, scores: Array, offsets: Array, totals: Array) -> None:
    for i in range(len(levels)):
        own = totals[i]
        for t in range(levels.shape[1]):
            if levels[i, t]:
                row = scores[min(offsets[t] + levels[i, t], offsets[t + 1] - 1)]
                for table in range(len(own)):
                    own[table] += row[table]


@kernel
def _over(totals: Array, hashes: Array, thresholds: Array, members: Array) -> None:
    for i in range(len(totals)):
        lot = np.int64(hashes[i] >> 12) % _LOTS
        for table in range(len(thresholds)):
            members[table, i] = totals[i, table] * _LOTS + lot >= thresholds[table]
