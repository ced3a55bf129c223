"""The OpenAPI document, made from the table of routes."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from cordstream.web.exchange import Problem
from cordstream.web.routing import Route
from cordstream.wire.bodies import JSON

Document = dict[str, Any]


class _Schemas:
    def __init__(self) -> None:
        self.components: Document = {}

    def __call__(self, kind: Any) -> Document:
        kinds = kind if isinstance(kind, tuple) else (kind,)
        schemas, components = msgspec.json.schema_components(
            kinds, ref_template="#/components/schemas/{name}"
        )
        self.components |= components
        return schemas[0] if len(schemas) == 1 else {"anyOf": list(schemas)}


def openapi_document(routes: Sequence[Route]) -> Document:
    schemas, paths = _Schemas(), dict[str, Document]()
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "cordstream",
            "version": version("cordstream"),
            "description": "Bodies may also be msgpack, by `Content-Type` and `Accept`.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: _Schemas) -> Document:
    problem = {"application/problem+json": {"schema": schemas(Problem)}}
    responses: Document = {"default": {"description": "What went wrong.", "content": problem}}
    if route.answers is None:
        responses["204"] = {"description": "Done."}
    else:
        textual = isinstance(route.answers, str)
        content = {route.answers: {}} if textual else {JSON: {"schema": schemas(route.answers)}}
        responses["200"] = {"description": "The answer.", "content": content}
    operation = {
        "operationId": route.handle.__name__,
        "summary": inspect.getdoc(route.handle),
        "parameters": _parameters(route),
        "responses": responses,
        "security": [] if route.right == "open" else [{"token": [route.right]}, {}],
    }
    if route.body:
        operation["requestBody"] = {
            "required": True,
            "content": {JSON: {"schema": schemas(route.body)}},
        }
    return operation


def _parameters(route: Route) -> list[Document]:
    parameters: list[Document] = []
    if "{id}" in route.path:
        numbered = route.path.startswith(("/v1/segments/", "/v1/models/"))
        schema = {"type": "integer", "minimum": 1} if numbered else {"type": "string"}
        parameters.append({"name": "id", "in": "path", "required": True, "schema": schema})
    if route.query:
        fields = msgspec.json.schema(route.query)["$defs"][route.query.__name__]["properties"]
        parameters += [
            {"name": name, "in": "query", "schema": kind} for name, kind in fields.items()
        ]
    return parameters
