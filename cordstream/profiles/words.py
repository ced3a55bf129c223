"""What people mean by the text of a cell or a column's name."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from cordstream.schema.errors import InputError, shorten, suggest

_UNKNOWN = {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"}
_UNKNOWN |= {"unknown", "missing", "not applicable", "no answer", "don't know", "do not know"}
_UNKNOWN |= {"prefer not to say", "prefer not to answer"}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,}))")  # never 1,000
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2013", "''\"\"--")

# The usual names of columns, squeezed, the likeliest first.
_ROLES = {
    "user": "user|userid|uid|anonymousid|domainuserid|userpseudoid|distinctid|responseid"
    "|(visitor|customer|client|member|reader|respondent|subscriber|account|cookie|device)(id)?"
    "|(session|visit)(id)?|username|id",
    "device": "anonymousid|domainuserid|userpseudoid",
    "topic": "topic|section|category|interest|topics|(topic|section|category|interest)(name|id)"
    "|(?!device).*(topic|section|category)",
    "level": "level|rating|score|value|rank|interestlevel|interest",
    "url": "url|pageurl|pagelocation|uri|path|pagepath|urlpath|href|page",
    "time": "ts|timestamp|time|datetime|eventtime|eventtimestamp|createdat|date",
    "id": "eventid|messageid|clickid|uuid",
    "agent": "useragent",
}


def fold(text: str) -> str:
    """Text without the differences that nobody means: case, spacing and typography.

    >>> fold("  Very\u00a0HIGH ")
    'very high'
    """
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())


def squeeze(name: str) -> str:
    """A name's letters and digits, so that `User ID` is `user_id`."""
    return re.sub(r"[\W_]+", "", fold(name))


def is_unknown(folded: str) -> bool:
    return folded in _UNKNOWN or folded.endswith("(n/a)")


def number(folded: str) -> float | None:
    """The finite number that a folded cell spells, if it spells only one.

    >>> number("3.0"), number("0,25"), number("1,000")
    (3.0, 0.25, None)
    """
    if _NUMBER.fullmatch(folded) or _DECIMAL_COMMA.fullmatch(folded):
        value = float(folded.replace(",", "."))
        return value if math.isfinite(value) else None
    return None


def column_for(role: str, names: Iterable[str]) -> str | None:
    """The column whose name says that it plays `role`.

    >>> column_for("user", ["id", "User ID", "news"])
    'User ID'
    """
    squeezed = {name: squeeze(name) for name in names}
    for pattern in re.split(r"\|(?![^(]*\))", _ROLES[role]):
        for name, letters in squeezed.items():
            if re.fullmatch(pattern, letters):
                return name
    return None


class Names:
    """Finds a name as it is written or, where that leaves no doubt, as it was meant.

    >>> Names(["On-Air", "news"]).find("on_air")
    0
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._places: list[dict[str, int | None]] = [{}, {}, {}]
        for place, name in enumerate(names):
            for places, spelling in zip(self._places, self._spellings(name), strict=True):
                places[spelling] = None if spelling in places else place

    def find(self, name: str) -> int | None:
        for places, spelling in zip(self._places, self._spellings(name), strict=True):
            if spelling in places:
                return places[spelling]
        return None

    def require(self, name: str, purpose: str) -> str:
        """The column that `name` means."""
        if (place := self.find(name)) is not None:
            return self.names[place]
        if fold(name) in self._places[1]:
            raise InputError(f"several columns are named {shorten(name)}; rename all but one")
        hint = suggest(name, self.names) or f"; there are {listed(self.names)}"
        raise InputError(f"no column {shorten(name)} for {purpose}{hint}")

    @staticmethod
    def _spellings(name: str) -> tuple[str, str, str]:
        folded = fold(name)
        return name, folded, re.sub(r"(?<=\w)[ _-](?=[^\W\d])", "", folded)


def listed(values: Iterable[object], most: int = 8) -> str:
    """The first few values, for a message."""
    values = list(values)
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(shorten(value, 40) for value in values[:most]) + more
