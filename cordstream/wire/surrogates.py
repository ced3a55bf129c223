"""JSON with half of a surrogate pair in it, as JavaScript writes when it cuts a title short."""

import re
from typing import Any

import msgspec

_ESCAPES = re.compile(rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}")


def decode_json(decoder: msgspec.json.Decoder[Any], text: bytes) -> Any:
    r"""A lone surrogate spoils only the string that it is in, and only if that string is read.

    msgspec refuses one anywhere in a text, but skips over a byte that is not UTF-8.

    >>> len(decode_json(msgspec.json.Decoder(list[msgspec.Raw]), rb'["\ud83d", "\ud83d\ude00"]'))
    2
    """
    try:
        return decoder.decode(text)
    except msgspec.DecodeError:
        return decoder.decode(_ESCAPES.sub(lambda found: found[1] or b"\xff", text))
