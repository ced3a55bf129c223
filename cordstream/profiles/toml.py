"""Values spelled as TOML, each on one line, for the configs and notes that suggest them."""

from typing import Any

import tomlkit
from tomlkit.items import Item

from cordstream.schema.units import Duration


def assignment(key: str, value: Any) -> str:
    """A key and its value.

    >>> print(assignment("edges", {"on air": [1, 2]}), assignment("half_life", Duration(7200)))
    edges = {"on air" = [1, 2]} half_life = "2h"
    """
    return tomlkit.dumps({key: _item(value)}).rstrip("\n")


def inline(value: Any) -> str:
    return _item(value).as_string()


def _item(value: Any) -> Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    return tomlkit.item(value.spell() if isinstance(value, Duration) else value)
