"""A model's indices, before and after knockout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.estimators.base import BLOCK_ROWS, blocks
from cordstream.estimators.indices import Classes, Indices, Tally
from cordstream.model.model import Model
from cordstream.schema.errors import InputError
from cordstream.schema.texts import Texts

Chunk = tuple[Array, Array | None]  # ranks, and classes numbered from 0 with -1 for no label


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    model: int
    segments: int
    unplaced: int  # users whose profile is all unknown
    knocked_out: float  # the share of the others who are not core
    before: Indices
    after: Indices


def evaluate(model: Model, neurons: Array, chunks: Iterable[Chunk]) -> Evaluation:
    """One pass over the users. An empty `neurons` leaves out the map's errors."""
    k, rows = len(model.ids), 0
    everyone, core = (Tally(model.geometry, k, neurons if neurons.size else None) for _ in "12")
    for levels, classes in chunks:
        rows += len(levels)
        for block in blocks(len(levels)):
            scored = model.score(levels[block]).rows
            segments = model.places(scored["first"])
            labelled = None if classes is None else classes[block]
            everyone.add(levels[block], segments, labelled)
            core.add(levels[block], np.where(scored["core"], segments, -1), labelled)
    before, after = everyone.indices(), core.indices()
    return Evaluation(
        model=model.version,
        segments=k,
        unplaced=rows - before.users,
        knocked_out=1 - after.users / before.users if before.users else 0,
        before=before,
        after=after,
    )


def spooled(chunks: Iterable[Chunk], file: IO[bytes]) -> Callable[[], Iterator[Chunk]]:
    """Write chunks to an empty file, and return what reads them back, as often as asked."""
    labelled = []
    for levels, classes in chunks:
        labelled.append(classes is not None)
        np.save(file, levels)
        if classes is not None:
            np.save(file, classes)

    def read() -> Iterator[Chunk]:
        file.seek(0)
        return ((np.load(file), np.load(file) if has else None) for has in labelled)

    return read


def classes_by_user(pairs: Iterator[Sequence[str]]) -> Callable[[Texts], Array]:
    """From user ids and their labels, what gives each id's class. It keeps hashes, not ids."""
    numbered, hashes, classes = Classes(), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    while part := list(islice(pairs, BLOCK_ROWS)):
        if any(len(pair) != 2 for pair in part):
            raise InputError("each line needs a user id and a label, with a comma between")
        hashes.append(np.array([hash(user.strip().encode()) for user, _ in part]))
        classes.append(numbered([label.strip() for _, label in part]))
    order = np.argsort(keys := np.concatenate(hashes), kind="stable")
    keys, found = np.r_[0, keys[order]], np.r_[-1, np.concatenate(classes)[order]]

    def classes_of(ids: Texts) -> Array:
        wanted = np.fromiter(map(hash, ids.tolist()), np.int64, len(ids))
        places = np.searchsorted(keys[1:], wanted, "right")  # of a user's last line; 0 is nobody
        return np.where(keys[places] == wanted, found[places], -1)

    return classes_of
