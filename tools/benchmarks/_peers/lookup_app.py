"""The lookup peer: Starlette, and one SQLite read of a ready-made answer."""

import sqlite3

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

database = sqlite3.connect("answers.db", isolation_level=None)
database.execute("PRAGMA mmap_size = 1000000000")


async def lookup(request):
    query = "SELECT answer FROM answers WHERE id = ?"
    row = database.execute(query, [request.path_params["id"]]).fetchone()
    return Response(row[0], media_type="application/json") if row else Response(status_code=404)


app = Starlette(routes=[Route("/v1/users/{id}", lookup)])
