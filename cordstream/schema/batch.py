"""Profiles in bulk: the form in which they pass between all the parts."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from cordstream.compiled import Array
from cordstream.schema.texts import Texts

# What a row of a batch asks for. Only a PROFILE has meaningful levels.
PROFILE = 0
ERASE = 1
SUPPRESS = 2  # erase, and ignore later profiles
ALLOW = 3  # end a suppression
REFUSE = 8  # consent was refused: erase, unless the stored profile is later


@dataclass(frozen=True, slots=True)
class ProfileBatch:
    """Valid rows in arrival order. Whoever builds one has checked its ids and ranks."""

    ids: Texts  # UTF-8, 1 to MAX_ID_BYTES each
    levels: Array  # uint8 [row, topic], C order: ranks from 0, or UNKNOWN
    ts: Array  # int64 ms: when the profile held
    kinds: Array  # uint8
    scaled_from: Array  # uint16: the views that the levels were scaled down from, or 0

    @classmethod
    def of(
        cls,
        ids: Texts,
        levels: Array,
        sent: int,
        ts: Array | None = None,
        kind: int = PROFILE,
        scaled_from: Array | None = None,
    ) -> Self:
        """Rows of one kind that arrived together, at the time `sent`."""
        return cls(
            ids,
            np.ascontiguousarray(levels, np.uint8),
            np.full(len(ids), sent, np.int64) if ts is None else np.ascontiguousarray(ts, np.int64),
            np.full(len(ids), kind, np.uint8),
            np.zeros(len(ids), np.uint16) if scaled_from is None else scaled_from,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> ProfileBatch:
        return ProfileBatch(*(getattr(self, field.name)[rows] for field in fields(self)))


class Rejection(NamedTuple):
    """A row that could not be read: its place in the input (an index or a line), and why."""

    place: int
    reason: str
