"""A client for the HTTP API."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from cordstream.schema.errors import RequestError

Document = dict[str, Any]
_BATCH = 2000


class Client:
    """Keeps its connections open, and is safe to share between threads.

    Each call raises `RequestError`, whose `status` is 0 if the server could not be reached.
    `timeout` is in seconds, for reads; writes and refinements get `write_timeout`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8470",
        token: str | None = None,
        *,
        timeout: float = 1,
        write_timeout: float = 120,
        connections: int = 16,
        ca_file: str | None = None,
    ) -> None:
        self._timeout, self._write_timeout = timeout, write_timeout
        self._prefix = (urllib3.util.parse_url(url).path or "").rstrip("/")
        self._headers = dict.fromkeys(("accept", "content-type"), "application/msgpack")
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        tls = {"ca_certs": ca_file} if ca_file else {}
        self._pool = urllib3.connection_from_url(url, maxsize=connections, **tls)

    def lookup(
        self, user: str, format: str = "membership", explain: bool = False
    ) -> Document | None:
        """None for an unknown user. `format` may also be "openrtb", "iab" or "gam"."""
        query = "" if format == "membership" and not explain else f"?{_view(format, explain)}"
        try:
            return self._call("GET", f"/v1/users/{_escaped(user)}{query}")  # type: ignore[no-any-return]
        except RequestError as error:
            if (error.status, str(error)) == (404, "no such user"):
                return None
            raise

    def lookup_many(
        self, users: Iterable[str], format: str = "membership"
    ) -> list[Document | None]:
        path = "/v1/lookup" if format == "membership" else f"/v1/lookup?{_view(format, False)}"
        answers = (self._call("POST", path, {"users": part}) for part in _batches(users))
        return [result for answer in answers for result in answer["results"]]

    def score(self, levels: Mapping[str, Any] | Sequence[Any], explain: bool = False) -> Any:
        return self._call("POST", f"/v1/score?{_view('membership', explain)}", {"levels": levels})

    def send(self, profiles: Iterable[Mapping[str, Any]]) -> Document:
        """Store profiles, waiting and trying again while the daemon asks for that."""
        return self._send_all("/v1/profiles", profiles, _PATIENT)

    def send_events(self, events: Iterable[Mapping[str, Any]]) -> Document:
        """Count click events. A request that got no answer is not sent again."""
        return self._send_all("/v1/events", events, _PATIENT.new(read=0))

    def _send_all(self, path: str, messages: Iterable[Any], retries: urllib3.Retry) -> Document:
        receipt: Document = {"accepted": 0, "rejected": []}
        for number, part in enumerate(_batches(messages)):
            answer = self._call("POST", path, part, write=True, retries=retries)
            receipt["accepted"] += answer["accepted"]
            receipt["rejected"] += [
                r | {"index": r["index"] + number * _BATCH} for r in answer["rejected"]
            ]
        return receipt

    def erase(self, user: str) -> None:
        self._call("DELETE", f"/v1/users/{_escaped(user)}", write=True)

    def suppress(self, user: str, suppress: bool = True) -> None:
        self._call(
            "PUT" if suppress else "DELETE", f"/v1/suppressions/{_escaped(user)}", write=True
        )

    def segments(self) -> Any:
        return self._call("GET", "/v1/segments")

    def members(
        self, segment: int, min_weight: float | None = None, core: bool = False
    ) -> Iterator[Document]:
        """By default, those whom the ad formats put in the segment."""
        least = {} if min_weight is None else {"min_weight": min_weight}
        return self._members(f"/v1/segments/{segment:d}", least | {"core": int(core)})

    def _members(self, path: str, query: Mapping[str, object]) -> Iterator[Document]:
        cursor = "0"
        while cursor is not None:
            address = f"{path}/members?{urlencode({**query, 'cursor': cursor})}"
            page = self._call("GET", address, write=True)
            yield from page["members"]
            cursor = page["next"]

    def audiences(self) -> list[Document]:
        return list(self._call("GET", "/v1/audiences")["audiences"])

    def estimate(self, rule: str | None = None, **brief: Any) -> Any:
        """The reach of a `rule`, or of `seeds` and a `reach`."""
        return self._call("POST", "/v1/audiences/estimate", _brief(rule, brief), write=True)

    def put_audience(self, id: str, rule: str | None = None, **brief: Any) -> Any:
        """By a `rule`, or by `seeds` and a `reach`. It may also have a `name` and an `iab` id."""
        return self._call("PUT", f"/v1/audiences/{_escaped(id)}", _brief(rule, brief), write=True)

    def delete_audience(self, id: str) -> None:
        self._call("DELETE", f"/v1/audiences/{_escaped(id)}", write=True)

    def audience_members(self, id: str) -> Iterator[Document]:
        return self._members(f"/v1/audiences/{_escaped(id)}", {})

    def send_outcomes(self, outcomes: Iterable[Mapping[str, Any]]) -> Document:
        """Count impressions, clicks and conversions. As with events, none is sent twice."""
        return self._send_all("/v1/outcomes", outcomes, _PATIENT.new(read=0))

    def campaigns(self) -> list[Document]:
        return list(self._call("GET", "/v1/campaigns", write=True)["campaigns"])

    def campaign(self, id: str) -> Any:
        return self._call("GET", f"/v1/campaigns/{_escaped(id)}", write=True)

    def delete_campaign(self, id: str) -> None:
        self._call("DELETE", f"/v1/campaigns/{_escaped(id)}", write=True)

    def rank(self, user: str, campaigns: Iterable[str]) -> list[Document]:
        """Best first."""
        body = {"user": user, "campaigns": list(campaigns)}
        return list(self._call("POST", "/v1/rank", body)["campaigns"])

    def refine(self) -> int:
        return int(self._call("POST", "/v1/refine", write=True)["model"])

    def status(self) -> Any:
        return self._call("GET", "/v1/status", write=True)

    def _call(
        self,
        method: str,
        path: str,
        body: object = None,
        write: bool = False,
        retries: urllib3.Retry | None = None,
    ) -> Any:
        retries = retries or (
            _PATIENT if write else _ONCE_MORE
        )  # a read's two tries share its time
        try:
            response = self._pool.urlopen(
                method,
                self._prefix + path,
                None if body is None else msgspec.msgpack.encode(body),
                self._headers,
                retries,
                redirect=False,
                timeout=self._write_timeout if write else self._timeout / 2,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)  # without the URL, which may name a user
            raise RequestError(
                0, f"no answer from {self._pool.host}: {type(cause).__name__}"
            ) from None
        if response.status >= 300:
            is_problem = response.headers.get("content-type") == "application/problem+json"
            raise RequestError(
                response.status, response.json()["detail"] if is_problem else str(response.reason)
            )
        return msgspec.msgpack.decode(response.data) if response.data else None

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_ONCE_MORE = urllib3.Retry(1, allowed_methods=None, respect_retry_after_header=False)
_PATIENT = urllib3.Retry(
    5, connect=1, read=1, allowed_methods=None, status_forcelist=(429, 503), raise_on_status=False
)


def _escaped(user: str) -> str:
    return quote(user, safe="").replace(".", "%2E")  # ".." must not read as a step up


def _brief(rule: str | None, others: Mapping[str, Any]) -> Document:
    seeds = {"seeds": list(map(str, others["seeds"]))} if others.get("seeds") is not None else {}
    return {"rule": rule, **others, **seeds}


def _view(format: str, explain: bool) -> str:
    return urlencode({"format": format, "explain": int(explain)})


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _BATCH)), [])
