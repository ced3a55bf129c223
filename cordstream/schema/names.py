"""The names that people give to segments and audiences."""

import unicodedata

from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_NAME_CHARS

_REORDERING = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def checked_name(name: str) -> str:
    """Any script's spaces and joiners will do, but nothing that breaks or reorders a line.

    >>> checked_name(" Sport\\u00a0fans ")
    'Sport\\xa0fans'
    """
    kinds = set(map(unicodedata.category, name := name.strip()))
    unseen = kinds <= {"Cf", "Zs"}
    if (
        unseen
        or len(name) > MAX_NAME_CHARS
        or kinds & {"Cc", "Cs", "Zl", "Zp"}
        or _REORDERING & {*name}
    ):
        raise InputError(f"a name needs 1 to {MAX_NAME_CHARS} printable characters, on one line")
    return name
