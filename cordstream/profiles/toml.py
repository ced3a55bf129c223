"""Values spelled as TOML, each on one line, for the configs and notes that suggest them."""

import re
from typing import Any

from cordstream.schema.units import Duration


def assignment(key: str, value: Any) -> str:
    """A key and its value.

    >>> print(assignment("edges", {"on air": [1, 2]}), assignment("half_life", Duration(7200)))
    edges = { "on air" = [1, 2] } half_life = "2h"
    """
    return f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else inline(key)} = {inline(value)}"


def inline(value: Any) -> str:
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, value)) + '"'
    if isinstance(value, Duration):
        units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
        unit = next((unit for unit, seconds in units.items() if value % seconds == 0), None)
        return f'"{value / units[unit]:.0f}{unit}"' if unit else f'"{value:f}s"'
    if isinstance(value, dict):
        return "{ " + ", ".join(assignment(*item) for item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    return str(value).lower()


def _escaped(character: str) -> str:
    if not character.isprintable():
        return f"\\U{ord(character):08X}"
    return "\\" + character if character in '"\\' else character
