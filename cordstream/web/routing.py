"""The table of routes, which also makes the OpenAPI document."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from cordstream.commands.definitions import Right
from cordstream.web.backend import Backend
from cordstream.web.exchange import Request

Handler = Callable[[Backend, Request], Awaitable[Any]]


class Route(NamedTuple):
    method: str
    path: str
    right: Right
    handle: Handler  # its docstring describes the route
    answers: Any = None  # a type, a media type, or None for no content
    body: Any = None
    query: Any = None
    is_lookup: bool = False


class Router:
    def __init__(self) -> None:
        self.routes: list[Route] = []
        self._fixed: dict[str, dict[str, Route]] = {}
        self._with_id: dict[tuple[str, str], dict[str, Route]] = {}

    def __call__(
        self, line: str, right: Right, answers: Any = None, **details: Any
    ) -> Callable[[Handler], Handler]:
        def register(handle: Handler) -> Handler:
            method, path = line.split()
            route = Route(method, path, right, handle, answers, **details)
            prefix, has_id, suffix = path.partition("{id}")
            if has_id:
                self._with_id.setdefault((prefix, suffix), {})[method] = route
            else:
                self._fixed.setdefault(path, {})[method] = route
            self.routes.append(route)
            return handle

        return register

    def find(self, path: str) -> tuple[dict[str, Route], str]:
        """A path's routes by method, and its id. The path is decoded, so an id may hold slashes."""
        for (prefix, suffix), routes in self._with_id.items():
            if path.startswith(prefix) and path.endswith(suffix):
                fixed = self._fixed.get(path)  # its last word may also be an id
                return routes | fixed if fixed else routes, path[
                    len(prefix) : len(path) - len(suffix)
                ]
        return self._fixed.get(path, {}), ""


route = Router()
