"""Stepping over the parts of JSON within a kernel. Whatever is not plainly right gives -1.

A *wanted* value is one whose bytes will be taken as they are, so it may have no escape or fraction.
"""

from typing import Any

import numpy as np

from cordstream.compiled import Array, inline, subroutine
from cordstream.compiled.ops import popcount, word_at
from cordstream.schema.texts import same_bytes

QUOTE, _BACKSLASH, COMMA, _COLON, MINUS, _POINT, ZERO = b'"\\,:-.0'
OPEN_LIST, OPEN_OBJECT, TO_CLOSE = *b"[{", 2  # a closing bracket is 2 after its opening one
_ONES = np.uint64(0x0101010101010101)
_LITERALS = np.frombuffer(b"true false null ", np.uint8)
_MOST_DEPTH, _MOST_DIGITS = 60, 18


@inline
def byte_at(data: Array, at: int, end: int) -> int:
    return int(np.int64(data[np.uint64(at)])) if at < end else 0


@inline
def past_space(data: Array, at: int, end: int) -> int:
    while byte_at(data, at, end) <= 32 and byte_at(data, at, end) in (32, 9, 10, 13):
        at += 1
    return at


@inline
def _past_letters(data: Array, at: int, end: int) -> int:
    """The place of the next quote, backslash or control character. It looks at eight at a time."""
    while at + 8 <= end:
        word: Any = word_at(data, at)
        quotes, slashes = word ^ _ONES * np.uint64(QUOTE), word ^ _ONES * np.uint64(_BACKSLASH)
        borrows = (quotes - _ONES) | (slashes - _ONES) | (word - _ONES * np.uint64(32))
        found = borrows & ~word & _ONES * np.uint64(128)
        if found:
            return at + (popcount(~found & (found - np.uint64(1))) >> 3)
        at += 8
    while byte_at(data, at, end) >= 32 and data[at] != QUOTE and data[at] != _BACKSLASH:
        at += 1
    return at


@subroutine
def past_text(data: Array, at: int, end: int, may_escape: bool) -> int:
    """Where the string that starts at `at` ends, or -1."""
    at = _past_letters(data, at + 1, end)
    while may_escape and byte_at(data, at, end) == _BACKSLASH:
        letter, at = byte_at(data, at + 1, end), at + 2
        if letter not in (QUOTE, _BACKSLASH, 47, 98, 102, 110, 114, 116, 117):  # /bfnrtu
            return -1
        for _ in range(4 if letter == ord("u") else 0):
            digit, at = byte_at(data, at, end), at + 1
            if not (ZERO <= digit <= ZERO + 9 or ord("a") <= digit | 32 <= ord("f")):
                return -1
        at = _past_letters(data, at, end)
    return at + 1 if byte_at(data, at, end) == QUOTE else -1


@inline
def _past_digits(data: Array, at: int, end: int) -> int:
    start = at
    while ZERO <= byte_at(data, at, end) <= ZERO + 9:
        at += 1
    return at if at > start else -1


@subroutine
def _past_word(data: Array, at: int, end: int, wanted: bool) -> int:
    """Where the number, `true`, `false` or `null` at `at` ends, or -1."""
    first = byte_at(data, at, end)
    if first > ord("a"):
        start, size = (0, 4) if first == ord("t") else (5, 5) if first == ord("f") else (11, 4)
        fits = at + size <= end and same_bytes(data, at, _LITERALS, start, size)
        return at + size if fits else -1
    start = at + (first == MINUS)
    after = _past_digits(data, start, end)
    if after < 0 or after - start > _MOST_DIGITS * (1 if wanted else 2):
        return -1
    if data[start] == ZERO and after - (at if wanted else start) > 1:
        return -1
    if byte_at(data, after, end) == _POINT and not wanted:
        return _past_digits(data, after + 1, end)
    return after


@subroutine
def past_value(data: Array, at: int, end: int, wanted: bool) -> int:
    """Where the value at `at` ends, or -1."""
    depth, objects = 0, 0  # a bit for each open bracket
    while True:
        first = byte_at(data, at, end)
        opens = first in (OPEN_OBJECT, OPEN_LIST)
        if opens:
            depth, objects, at = depth + 1, objects << 1 | (first == OPEN_OBJECT), at + 1
        elif first == QUOTE:
            at = past_text(data, at, end, not wanted)
        else:
            at = _past_word(data, at, end, wanted)
        while depth and at >= 0:
            at = past_space(data, at, end)
            if byte_at(data, at, end) != (OPEN_OBJECT if objects & 1 else OPEN_LIST) + TO_CLOSE:
                break
            depth, objects, at, opens = depth - 1, objects >> 1, at + 1, False
        if at < 0 or not depth:
            return at
        if depth > _MOST_DEPTH or not (opens or byte_at(data, at, end) == COMMA):
            return -1
        at = past_space(data, at + (not opens), end)
        if objects & 1:
            at = past_key(data, at, end)[1]
            if at < 0:
                return -1


@subroutine
def past_key(data: Array, at: int, end: int) -> tuple[int, int]:
    """The size of the key at `at`; and where its value starts, or -1."""
    after = _past_letters(data, at + 1, end)
    colon = past_space(data, after + 1, end)
    quoted = byte_at(data, at, end) == QUOTE == byte_at(data, after, end)
    sound = quoted and byte_at(data, colon, end) == _COLON
    return after - at - 1, past_space(data, colon + 1, end) if sound else -1
