"""What a `consent` or a `gpc` field says, in an event and in a profile alike."""

import numpy as np

from cordstream.compiled import Array, inline, kernel

# A greater signal overrules a lesser one.
NO_SIGNAL, GIVEN, REFUSED = 0, 1, 2

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_+/"
_DIGITS = np.array([min(_BASE64.find(byte), 63) for byte in range(256)], np.int8)
_DIGITS[ord("+")] = 62
_TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"true", b"false"))

# A TCF string's first segment has 6 bits to a letter. It starts with its version, has purposes 1
# to 4 in bits 152 to 155, and has at least 213 bits.
_TCF_VERSION, _PURPOSES_AT, _PURPOSES_1_3_4, _LEAST_LETTERS = 2, 25, 0b1011, 36


@inline
def _is(word: Array, data: Array, start: int, size: int) -> bool:
    same = size == len(word)
    for i in range(size if same else 0):
        same &= data[start + i] | 0x20 == word[i]
    return same


@inline
def _tcf_allows(data: Array, start: int, size: int) -> bool:
    letters = 0
    while letters < size and data[start + letters] != ord("."):
        if _DIGITS[data[start + letters]] < 0 and data[start + letters] != ord("="):
            return False
        letters += 1
    if letters < _LEAST_LETTERS or _DIGITS[data[start]] != _TCF_VERSION:
        return False
    return bool(_DIGITS[data[start + _PURPOSES_AT]] & _PURPOSES_1_3_4 == _PURPOSES_1_3_4)


@kernel
def text_signal(is_gpc: bool, data: Array, start: int, size: int) -> int:
    """What cannot be read is a refusal. `gpc` can refuse, but never give consent."""
    if size == 0:
        return NO_SIGNAL
    digit = int(data[start]) - ord("0") if size == 1 else -1
    if is_gpc:
        return NO_SIGNAL if digit == 0 or _is(_FALSE, data, start, size) else REFUSED
    given = digit == 1 or _is(_TRUE, data, start, size) or _tcf_allows(data, start, size)
    return GIVEN if given else REFUSED
