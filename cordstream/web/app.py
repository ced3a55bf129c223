"""The RSGI application: route, check access, call the handler, count."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter
from contextlib import suppress
from typing import Any

from granian.rsgi import RSGIProtocolClosed, RSGIReadError

from cordstream.commands.definitions import CountHttp, CountRefusal, Receipt
from cordstream.logs import log
from cordstream.schema.errors import CordstreamError
from cordstream.schema.status import LOOKUP_BUCKETS_S
from cordstream.web import audience_routes, routes  # noqa: F401 (they fill the table of routes)
from cordstream.web.access import AccessControl
from cordstream.web.backend import Backend
from cordstream.web.bodies import BodyBudget
from cordstream.web.exchange import Headers, Request, Response, problem, respond
from cordstream.web.launch import Launch
from cordstream.web.requests import NoQuery
from cordstream.web.routing import Route
from cordstream.web.routing import route as router

_REPORT_S = 1
_BAD_INPUT = (400, 408, 413, 415, 422)
_USERS = "/v1/users/"
Arrival = tuple[Any, Any]  # granian's protocol and scope


def send(protocol: Any, response: tuple[int, Headers, bytes]) -> None:
    try:  # noqa: SIM105 (`suppress` would add a twentieth to a lookup's cost)
        protocol.write_bytes(*response)
    except RSGIProtocolClosed:
        pass  # the client has gone


class App:
    def __init__(self, launch: Launch) -> None:
        self._access, self._backend = AccessControl(launch.http), Backend(launch, self._report)
        self._budget = BodyBudget()
        self._start_counting()
        self._reporter: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, protocol: Any) -> None:
        started = time.perf_counter()
        methods, item = router.find(scope.path)
        route = methods.get("GET" if scope.method == "HEAD" else scope.method)
        request = Request(scope, protocol, item, self._budget)
        try:
            response = await self._answer(route, request)
        except RSGIProtocolClosed, RSGIReadError:
            return  # the client has gone
        finally:
            self._budget.release(request)
        if route is None and methods:
            response = problem(405, f"use {' or '.join(methods)}")
            response.headers.append(("allow", ", ".join(methods)))
        send(protocol, response)
        self._count(response.status, started if route and route.is_lookup else None)

    def answer_together(self, arrivals: list[Arrival], started: float) -> list[Arrival]:
        """Answer plain lookups of known users as one batch. Returns the requests that are not."""
        plain, others, users = [], [], []
        for arrival in arrivals:
            scope, headers = arrival[1], arrival[1].headers
            if (
                (path := scope.path).startswith(_USERS)
                and scope.method == "GET"
                and not scope.query_string
                and self._access.allows("read", headers)
            ):
                plain.append((arrival, headers))
                users.append(path[len(_USERS) :])
            else:
                others.append(arrival)
        try:
            found = self._backend.find(users) if users else None
        except Exception:
            return arrivals  # each then meets the error by itself, and reports it
        if found:
            answered = zip(plain, found.memberships, found.elsewhere.tolist(), strict=True)
            for (arrival, headers), membership, elsewhere in answered:
                if membership is None or elsewhere:
                    others.append(arrival)
                else:
                    send(arrival[0], respond(membership, headers))
            self._count(200, started, len(arrivals) - len(others))
        return others

    def _count(self, status: int, lookup_started: float | None, times: int = 1) -> None:
        self._codes[status // 100] += times
        if lookup_started is not None:
            seconds = time.perf_counter() - lookup_started
            self._lookups[bisect_left(LOOKUP_BUCKETS_S, seconds)] += times
            self._seconds += seconds * times
        self._reporter = self._reporter or asyncio.create_task(self._report_soon())

    async def _answer(self, route: Route | None, request: Request) -> Response:
        try:
            self._access.check(route.right if route else "open", request.headers)
            if route is None:
                return problem(404, "no such route; /openapi.json lists them")
            if route.query is None and route.path.startswith("/v1/"):
                request.query(NoQuery)
            result = await route.handle(self._backend, request)
            return (
                result
                if isinstance(result, Response)
                else Response(*respond(result, request.headers))
            )
        except CordstreamError as error:
            if route and route.answers is Receipt and error.status in _BAD_INPUT:
                with suppress(CordstreamError):
                    await self._backend.send(CountRefusal(route.path, str(error)))
            return problem(error.status, str(error))
        except RSGIProtocolClosed, RSGIReadError:
            raise
        except Exception:
            log.exception("a request failed", route=route and route.path)  # never with the id
            return problem(500, "the daemon's log has the cause")

    def _start_counting(self) -> None:
        self._lookups, self._seconds = [0] * (len(LOOKUP_BUCKETS_S) + 1), 0.0
        self._codes: Counter[int] = Counter()

    async def _report_soon(self) -> None:
        await asyncio.sleep(_REPORT_S)
        self._reporter = None
        with suppress(CordstreamError):
            self._backend.state.map_if_quiet()
            await self._report()

    async def _report(self) -> None:
        """The daemon adds up all the HTTP processes' counts, so any of them can serve a scrape."""
        lookups, seconds = self._lookups, self._seconds
        codes = {f"{code}xx": count for code, count in self._codes.items()}
        self._start_counting()
        await self._backend.send(CountHttp(lookups, seconds, codes))
