"""Errors that are shown to people. Each message names the cause and, if there is one, the cure.

Each error carries the HTTP status that it is answered with, wherever it was raised.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class CordstreamError(Exception):
    """Something outside the user's input stopped the work: a broker, a disk, a damaged state."""

    status = 503

    @property
    def exit_code(self) -> int:
        """2 if the user can mend it by asking differently, and 1 otherwise."""
        return 2 if self.status in (400, 404, 413, 422) else 1


class InputError(CordstreamError, ValueError):
    """The usage, the config or the data is wrong."""

    status = 422


class RequestError(CordstreamError):
    """A request that cannot be met, with the HTTP status that says why."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def shorten(value: object, width: int = 60) -> str:
    """`repr(value)`, cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message about an unknown name.

    >>> "unknown topic" + suggest("sprots", ["news", "sports"])
    "unknown topic; did you mean 'sports'?"
    """
    nearest = get_close_matches(name[:200], list(known), n=1, cutoff=cutoff)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
