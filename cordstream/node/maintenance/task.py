"""The shape of a maintenance task."""

from typing import NamedTuple, Protocol

from cordstream.node.pipeline import Commit


class Turn(NamedTuple):
    """What a task may know of the present step of the loop. Times are steady seconds."""

    now: float
    input_at: float  # when the node last took in anything
    behind: bool  # whether input has been piling up for a while
    commit: Commit | None  # None while the node may not change its users
    leads: bool = False
    worked: bool = False  # whether an earlier task of this turn had work


class Task(Protocol):
    def due(self, turn: Turn) -> bool: ...

    def step(self, turn: Turn) -> bool:
        """Do one short piece. Returns whether the loop should come straight back for more."""
