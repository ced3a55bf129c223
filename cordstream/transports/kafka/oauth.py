"""Tokens for SASL's OAUTHBEARER, which all of a process's clients share."""

import time
from functools import cache

import msgspec
import urllib3
from kafka.net.sasl.oauth import AbstractTokenProvider

from cordstream.config.sections import KafkaSettings
from cordstream.transports.kafka.interface import KafkaError, RefusedError

_TIMEOUT_S = 3


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """OAuth 2's grant for client credentials. A token is used for half of its life."""

    def __init__(self, url: str, client: str, secret: str, scope: str | None) -> None:
        self._url, self._headers = url, urllib3.make_headers(basic_auth=f"{client}:{secret}")
        self._fields = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._token, self._renew_at, self.expires_at = "", -float("inf"), 0.0

    def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            grant = self._fetch()
            self.expires_at = time.time() + grant.expires_in
            self._token, self._renew_at = (
                grant.access_token,
                time.monotonic() + grant.expires_in / 2,
            )
        return self._token

    def _fetch(self) -> _Grant:
        try:
            answer = urllib3.PoolManager(retries=False, timeout=_TIMEOUT_S).request_encode_body(
                "POST", self._url, self._fields, self._headers, encode_multipart=False
            )
            if answer.status in (400, 401, 403):
                raise RefusedError(
                    f"kafka.sasl_token_url answered {answer.status}; check the other sasl_ keys"
                )
            return msgspec.json.decode(answer.data, type=_Grant, strict=False)
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            raise KafkaError(f"kafka.sasl_token_url gave no token: {error}") from None


_shared = cache(Tokens)


def tokens_for(settings: KafkaSettings) -> Tokens | None:
    if not (settings.sasl_token_url and settings.sasl_password):
        return None
    secret = settings.sasl_password.reveal()
    tokens = _shared(settings.sasl_token_url, settings.sasl_username, secret, settings.sasl_scope)
    tokens.token()  # now, since a client's own thread would hide why it failed
    return tokens
