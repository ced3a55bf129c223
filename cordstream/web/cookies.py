"""Whom a reader's cookie names. Anyone can send any cookie, so that alone proves nothing."""

import hashlib
import hmac
import re
from urllib.parse import unquote

from cordstream.config.sections import PageSettings
from cordstream.schema.limits import MAX_ID_BYTES

_SIGNED = re.compile(r"(?s)(.+)\.([0-9a-f]{64})")
_ADDRESS = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}\b|[0-9a-fA-F]*:[0-9a-fA-F]*:")


def signed(user: str, secret: str) -> str:
    """The cookie's value for an id that the site vouches for, before percent-encoding.

    >>> signed("ann", "0123456789abcdef")[:12]
    'ann.fb385915'
    """
    return f"{user}.{hmac.new(secret.encode(), user.encode(), hashlib.sha256).hexdigest()}"


class Cookies:
    def __init__(self, settings: PageSettings, ids_are_addresses: bool) -> None:
        self._secret, self._takes_unsigned = settings.secret, not ids_are_addresses
        self._find = re.compile(rf"(?:^|;) *{re.escape(settings.cookie)}=([^;]*)").search
        self._id_in = re.compile(settings.id_pattern).search if settings.id_pattern else None

    def read(self, header: str) -> tuple[str, bool] | None:
        """The id, and whether it is signed."""
        if not (found := self._find(header)) or len(value := found[1]) > 8 * MAX_ID_BYTES:
            return None
        value = (unquote(value) if "%" in value else value).strip(' "')
        if self._secret and (parts := _SIGNED.fullmatch(value)):
            genuine = signed(parts[1], self._secret.reveal())
            return (parts[1], True) if hmac.compare_digest(genuine[-64:], parts[2]) else None
        if self._id_in:
            value = (part[1] or "") if (part := self._id_in(value)) else ""
        guessable = not self._takes_unsigned or _ADDRESS.match(value)
        return (value, False) if value and not guessable else None
