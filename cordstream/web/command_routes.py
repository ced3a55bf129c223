"""A route for each command that declares one."""

import re
from typing import Any

import msgspec

from cordstream.commands.definitions import COMMANDS, Command, Http
from cordstream.schema.limits import MAX_MESSAGE_BYTES
from cordstream.web.backend import Backend
from cordstream.web.exchange import NO_CONTENT, Request
from cordstream.web.routing import Router


def add_command_routes(route: Router) -> None:
    for command in COMMANDS:
        if command.http:
            _add(route, command, command.http)


def _add(route: Router, kind: type[Command], http: Http) -> None:
    fields = [(field.name, field.type, field.default) for field in msgspec.structs.fields(kind)]
    id_type = fields.pop(0)[1] if "{id}" in http.line else None
    body = msgspec.defstruct(f"{kind.__name__}Body", fields) if fields else None

    async def handle(backend: Backend, request: Request) -> Any:
        values: list[Any] = []
        if id_type:
            values.append(request.item if id_type is str else request.number())
        if body:
            values += msgspec.structs.astuple(await request.document(body, MAX_MESSAGE_BYTES))
        answer = await backend.send(kind(*values))
        return NO_CONTENT if kind.answer is None else answer

    # These become the route's operation id and summary.
    handle.__name__ = re.sub("(?<!^)([A-Z])", r"_\1", kind.__name__).lower()
    handle.__doc__ = kind.__doc__
    route(http.line, http.right, kind.answer, body=body)(handle)
