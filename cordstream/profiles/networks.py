"""Which addresses belong to private networks, and so tell nobody apart."""

import re

_INTERNAL = re.compile(
    r"(?i)(?:10|127|192\.168|169\.254|172\.(?:1[6-9]|2[0-9]|3[01]))\.|::1$|f[cd]..:|fe80:"
    r"|100\.(?:6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7])\."
)


def is_internal(address: str) -> bool:
    """Unlike `ipaddress`, it takes the ranges for documentation as public ones."""
    return _INTERNAL.match(address) is not None
