"""Who may call what. Profiles are personal data, so the default lets nobody else in."""

import hashlib
import hmac
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from cordstream.commands.definitions import Right
from cordstream.config.sections import HttpSettings
from cordstream.schema.errors import InputError, RequestError


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def require_tokens(settings: HttpSettings, host: str) -> None:
    if not is_loopback(host) and not _tokens(settings):
        raise InputError(
            f"{settings.listen} can be reached from other machines, so it needs tokens: set "
            "http.read_token, write_token and admin_token, or listen on 127.0.0.1"
        )


def _tokens(settings: HttpSettings) -> dict[Right, bytes]:
    given = {
        "read": settings.read_token,
        "write": settings.write_token,
        "admin": settings.admin_token,
    }
    return {right: _digest(token.reveal()) for right, token in given.items() if token}  # type: ignore[misc]


def _digest(token: str) -> bytes:
    """Comparing digests hides even a token's length."""
    return hashlib.sha256(token.encode()).digest()


class AccessControl:
    """Once any token is set, each right needs its own token or the admin's."""

    def __init__(self, settings: HttpSettings) -> None:
        self._tokens = _tokens(settings)
        self._good_host: str | None = None

    def allows(self, right: Right, headers: Any) -> bool:
        try:
            self.check(right, headers)
        except RequestError:
            return False
        return True

    def check(self, right: Right, headers: Any) -> None:
        host, origin = headers.get("host") or "", headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] != host
        # A proxy may have rewritten Host. A browser lets only our own pages set this header.
        if foreign and right != "open" and headers.get("x-requested-with") is None:
            raise RequestError(403, "requests from other web pages are refused")
        if not self._tokens:
            # A page can point its own name at 127.0.0.1, but cannot hide that name.
            if host != self._good_host and not _names_loopback(host):
                raise RequestError(
                    403, "without tokens, Host must be localhost or a loopback address"
                )
            self._good_host = host
            if right != "open" and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
                raise RequestError(403, "requests from other web pages are refused")
        elif right != "open":
            self._check_token(right, headers.get("authorization") or "")

    def _check_token(self, right: Right, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        offered = _digest(token.strip() if scheme.lower() == "bearer" else "")
        held = [name for name, known in self._tokens.items() if hmac.compare_digest(known, offered)]
        if not held:
            raise RequestError(401, f"send the {right} token as `Authorization: Bearer TOKEN`")
        if held[0] not in (right, "admin"):
            raise RequestError(403, f"this needs the {right} token")


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
