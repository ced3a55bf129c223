"""Tokens for SASL's OAUTHBEARER, for kafka-python. librdkafka fetches its own in the same way."""

import time
from functools import cache

import msgspec
import urllib3
from kafka.net.sasl.oauth import AbstractTokenProvider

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
        self._token, self._renew_at = "", -float("inf")

    def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            grant = self._fetch()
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


shared_tokens = cache(Tokens)
