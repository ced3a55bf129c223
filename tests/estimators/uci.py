"""The UCI tables that the papers and the quality benchmarks use, as ranks with class labels."""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.metrics.cluster import contingency_matrix

from cordstream.schema.topics import UNKNOWN
from tests.support.data import public_file

# name: files, header lines, the columns that are topics, the class column
_TABLES = {
    "Zoo": (["zoo.data"], 0, slice(1, -1), -1),
    "Car": (["car.data"], 0, slice(0, -1), -1),
    "Nursery": (["nursery.data"], 1, slice(0, -1), -1),
    "SPECT": (["SPECT.train", "SPECT.test"], 0, slice(1, None), 0),
    "Post-operative": (["post-operative.data"], 1, slice(0, -1), -1),
    "Soybean": (["soybean-small.data"], 0, slice(0, -1), -1),
    "Wisconsin": (["breast-cancer-wisconsin.data"], 0, slice(1, -1), -1),
}


class Table(NamedTuple):
    levels: np.ndarray  # uint8. Numbers are ranked; words are numbered in alphabetical order
    labels: np.ndarray

    @property
    def classes(self):
        return int(self.labels.max()) + 1

    def hiding(self, share, seed):
        """The same table with a share of its cells unknown."""
        hidden = np.random.default_rng(seed).random(self.levels.shape) < share
        return self._replace(levels=np.where(hidden, np.uint8(UNKNOWN), self.levels))


@cache
def uci(name):
    files, header, topics, label = _TABLES[name]
    lines = [line for f in files for line in public_file(f"uci/{f}").read_text().splitlines()]
    cells = np.array([line.strip().split(",") for line in lines[header:] if line.strip()])
    levels = np.column_stack([_ranks(column) for column in cells[:, topics].T])
    return Table(levels, _ranks(cells[:, label]).astype(int))


def one_hot(levels):
    """A column for each level that occurs. An unknown has the shares of its topic's levels."""
    columns = []
    for ranks in levels.T:
        known = ranks != UNKNOWN
        hot = ranks[:, None] == np.unique(ranks[known])
        columns.append(np.where(known[:, None], hot, hot[known].mean(axis=0)))
    return np.hstack(columns)


def purity(classes, labels):
    return contingency_matrix(classes, labels).max(axis=0).sum() / len(labels)


def _ranks(column):
    known, ranks = column != "?", np.full(len(column), UNKNOWN, np.uint8)
    values = column[known].astype(int) if np.char.isdigit(column[known]).all() else column[known]
    ranks[known] = np.unique(values, return_inverse=True)[1]
    return ranks
