"""Page views in bulk, with whatever else happens to a reader between them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np

from cordstream.compiled import Array
from cordstream.schema.texts import Texts


class Act(IntEnum):
    """What a row is, if it is no view. It stands in the place of a topic."""

    ERASE = -3
    SUPPRESS = -4
    ALLOW = -5
    REFUSE = -6  # consent was refused: erase what is dated up to now
    SIGHT = -7  # this device was used with the other id, a login
    # Between the homes of one person's ids. `records.people` explains them.
    ATTACH = -8
    DETACH = -9
    RELEASE = -10


@dataclass(frozen=True, slots=True)
class Events:
    """In arrival order. A page view with several topics has a row for each."""

    users: Texts
    topics: Array  # int32: places in the schema, or an `Act`
    ts: Array  # int64 ms
    weights: Array  # float32: 1, plus what dwell adds; for a SIGHT, 1 if the id is anonymous
    marks: Array  # uint64: what tells a repeat, as in `profiles.marks`; 0 if nothing can
    places: Array  # int64: in the input, as in a Rejection
    logins: Array = None  # type: ignore[assignment]  # bool: the user's id is not an anonymous one
    others: Texts = None  # type: ignore[assignment]  # a second id, for the acts that have one

    def __post_init__(self) -> None:
        if self.logins is None:
            object.__setattr__(self, "logins", np.ones(len(self), bool))
        if self.others is None:
            object.__setattr__(self, "others", Texts.empty(len(self)))

    def __len__(self) -> int:
        return len(self.ts)

    def __getitem__(self, chosen: Array | slice) -> Events:
        if not isinstance(chosen, slice) and chosen.dtype == bool:
            chosen = slice(None) if chosen.all() else np.flatnonzero(chosen)
        return Events(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def acts(
        cls,
        act: Act | Array,
        users: Texts,
        ts: Array,
        places: Array | None = None,
        others: Texts | None = None,
    ) -> Self:
        size = len(users)
        topics, weights = np.full(size, act, np.int32), np.zeros(size, np.float32)
        places = np.zeros(size, np.int64) if places is None else places
        columns = topics, ts, weights, np.zeros(size, np.uint64), places, topics == Act.ATTACH
        return cls(users, *columns, Texts.empty(size) if others is None else others)

    @classmethod
    def concatenate(cls, parts: Sequence[Events]) -> Events:
        if len(parts := [part for part in parts if len(part)] or parts[:1]) == 1:
            return parts[0]
        users, *columns, others = ([getattr(p, field.name) for p in parts] for field in fields(cls))
        joined = [np.concatenate(column) for column in columns]
        return cls(Texts.concatenate(users), *joined, Texts.concatenate(others))  # type: ignore[call-arg, arg-type]

    @classmethod
    def interleave(cls, parts: Sequence[Events]) -> Events:
        """In order of place. Rows of one place keep the order of the parts."""
        events = cls.concatenate(parts)
        return (
            events
            if any(events is part for part in parts)
            else events[np.argsort(events.places, kind="stable")]
        )
