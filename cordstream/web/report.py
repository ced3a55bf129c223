"""The dashboard's read-only views as one HTML file, which asks nothing of any server."""

import base64
import hashlib
import json
import re
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from cordstream.algorithms.pooling import LEAST_DESCRIBED
from cordstream.schema.errors import InputError
from cordstream.schema.segments import Segments
from cordstream.store.reader import Reader
from cordstream.views.history import History, describe_history
from cordstream.views.map import describe_map
from cordstream.views.segments import describe_segments
from cordstream.views.status import describe_stored_status
from cordstream.web.assets import source

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_STYLESHEET = re.compile(r'<link rel="stylesheet" href="static/([\w.]+)">')
_LINKED_FILES = re.compile(r'(?:<(?:link|script) [^>]*"static/.*\n)+')


_SMALL_GROUP = f"fewer than {LEAST_DESCRIBED} people"


def write_report(state: Reader, path: Path) -> None:
    """The report holds segments, the map and the models' history, and no user's id."""
    page = source("index.html")
    style = "".join(map(source, _STYLESHEET.findall(page)))
    script = _bundle("app.js", set())
    icon = base64.b64encode(source("icon.svg").encode()).decode()
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<link rel="icon" href="data:image/svg+xml;base64,{icon}">\n'
        f"<style>{style}</style>\n"
        f'<script type="application/json" id="report">{_documents(state)}</script>\n'
        f'<script type="module">{script}</script>\n'
    )
    try:
        path.write_bytes(_LINKED_FILES.sub(lambda _: head, page).encode())
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None


def _documents(state: Reader) -> str:
    """What the live page fetches. With `<` escaped, no name can end the element it is in."""
    with state.reading():
        segments, history = _without_small_groups(describe_segments(state), describe_history(state))
        found = {
            "schema": state.schema,
            "status": describe_stored_status(state),
            "segments": segments,
            "map": describe_map(state),
            "models": history,
        }
    return json.dumps(msgspec.to_builtins(found), separators=(",", ":")).replace("<", "\\u003c")


def _without_small_groups(found: Segments, history: History) -> tuple[Segments, History]:
    """Small segments lose their levels and names. Everyone's levels would give those away too."""
    small = {one.id for one in found.segments if one.users < LEAST_DESCRIBED}
    if not small:
        return found, history
    large = [one for one in found.segments if one.id not in small]
    users = [one.users for one in large]
    audience = {
        topic: np.average([one.levels[topic] for one in large], 0, users).round(6).tolist()
        for topic in (large[0].levels if large else ())
    }
    segments = [
        replace(one, name=_SMALL_GROUP, levels={}, unknown={}) if one.id in small else one
        for one in found.segments
    ]
    lineage = [replace(e, name=_SMALL_GROUP) if e.segment in small else e for e in history.lineage]
    return replace(found, segments=segments, audience=audience), replace(history, lineage=lineage)


def _bundle(name: str, seen: set[str]) -> str:
    """A module after those it imports. They share one scope, so top-level names must differ."""
    if name in seen:
        return ""
    seen.add(name)
    text = source(name)
    imported = "".join(_bundle(other, seen) for other in _IMPORT.findall(text))
    return imported + _EXPORT.sub("", _IMPORT.sub("", text))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
