"""The dashboard's files, served from the package."""

from functools import cache
from importlib.resources import files

from cordstream.schema.errors import RequestError
from cordstream.web.exchange import Response, headers_for

_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_FOLDER = files("cordstream.web") / "static"


def source(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


@cache
def _assets() -> dict[str, Response]:
    extra = [("content-security-policy", _POLICY), ("referrer-policy", "no-referrer")]
    return {
        file.name: Response(
            200, headers_for(f"{media_type}; charset=utf-8") + extra, file.read_bytes()
        )
        for file in _FOLDER.iterdir()
        if (media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]))
    }


def asset(name: str) -> Response:
    if name not in _assets():
        raise RequestError(404, "no such file")
    return _assets()[name]
