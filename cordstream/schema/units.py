"""Values that a config spells with a unit, and values that it must never show."""

import re
from typing import Self

from cordstream.schema.errors import InputError, shorten

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "kB": 10**3, "MB": 10**6, "GB": 10**9}


def _quantity(text: object, units: dict[str, float] | dict[str, int], example: str) -> float:
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*([A-Za-z]+)\s*", str(text))
    if not match or match[2] not in units or float(match[1]) == 0:
        raise InputError(
            f"expected a positive number with a unit ({', '.join(units)}), "
            f"such as {example!r}, not {shorten(text)}"
        )
    return float(match[1]) * units[match[2]]


class Duration(float):
    """Seconds.

    >>> Duration.parse("1.5m")
    90.0
    """

    @classmethod
    def parse(cls, text: object) -> Self:
        return cls(_quantity(text, _SECONDS, "60s"))

    def spell(self) -> str:
        """As a config would, in the largest unit up to days that gives a whole number."""
        unit = next((unit for unit in "dhms" if self % _SECONDS[unit] == 0), None)
        return f"{self / _SECONDS[unit]:.0f}{unit}" if unit else f"{self:f}s"


class Size(int):
    """Bytes.

    >>> Size.parse("2KiB")
    2048
    """

    @classmethod
    def parse(cls, text: object) -> Self:
        return cls(_quantity(text, _BYTES, "16MiB"))


class Secret:
    """A password, token or key. Only `reveal` gives it up, so no log or message can."""

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def parse(cls, text: object) -> Self:
        if not isinstance(text, str) or not text:
            raise InputError("expected a text that is not empty")
        return cls(text)

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"
