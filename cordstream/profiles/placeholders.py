"""What programs write when they have no id. Each would make many people into one user."""

import numpy as np

from cordstream.compiled import Array, inline, kernel, subroutine
from cordstream.schema.texts import Texts

_WORDS = (
    *("null", "\\n", "nil", "none", "nan", "n/a", "undefined", "anonymous", "(not set)"),
    *("[object object]", "-", "-1"),
)
_LONGEST = max(map(len, _WORDS))
_TABLE = np.array([[len(word), *word.encode().ljust(_LONGEST)] for word in _WORDS], np.uint8)
_LEAST_ZEROS = 8  # fewer may be the first of some numbered ids


def are_placeholders(ids: Texts) -> Array:
    """
    >>> are_placeholders(Texts.of(["NULL", "nullable", "000", "0000-0000-0000"])).tolist()
    [True, False, False, True]
    """
    found = np.empty(len(ids), bool)
    _find(ids.data, ids.starts, ids.sizes, found)
    return found


@subroutine
def is_placeholder(data: Array, start: int, size: int) -> bool:
    at = 0
    while at < size and (data[start + at] == ord("0") or data[start + at] == ord("-")):
        at += 1
    if at == size >= _LEAST_ZEROS:
        return True
    for word in range(len(_TABLE) if size <= _LONGEST else 0):
        at = 0 if _TABLE[word, 0] == size else size + 1
        while at < size and _lower(data[start + at]) == _TABLE[word, 1 + at]:
            at += 1
        if at == size:
            return True
    return False


@inline
def _lower(byte: int) -> int:
    return byte + 32 * (ord("A") <= byte <= ord("Z"))


@kernel
def _find(data: Array, starts: Array, sizes: Array, found: Array) -> None:
    for i in range(len(sizes)):
        found[i] = is_placeholder(data, starts[i], sizes[i])
