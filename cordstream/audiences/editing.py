"""The decisions that change the catalogue's audiences."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from cordstream.model.catalogue import Catalogue, Decision
from cordstream.schema.audiences import ID_PATTERN, Audience, Brief
from cordstream.schema.errors import InputError, RequestError, shorten
from cordstream.schema.limits import MAX_AUDIENCES
from cordstream.schema.topics import Schema


def check_brief(brief: Brief) -> None:
    if (brief.rule is None) == (brief.seeds is None) or (brief.seeds is None) != (
        brief.reach is None
    ):
        raise InputError("give either `rule`, or `seeds` and `reach`")


def check_id(catalogue: Catalogue, id: str) -> None:
    if not re.fullmatch(ID_PATTERN, id):
        raise InputError("an audience's id is 1 to 40 letters, digits, `-` and `_`")
    for other in catalogue.audiences:
        if other != id and other.lower() == id.lower():
            raise RequestError(409, f"ad servers could not tell that id from {other!r}")
    if id not in catalogue.audiences and len(catalogue.audiences) >= MAX_AUDIENCES:
        raise RequestError(409, f"there may be up to {MAX_AUDIENCES:,} audiences; delete one")


def with_audience(catalogue: Catalogue, schema: Schema, id: str, audience: Audience) -> Decision:
    check_id(catalogue, id)
    audiences = dict(sorted((catalogue.audiences | {id: audience}).items()))
    return Decision(replace(catalogue, schema=schema, audiences=audiences))


def without_audience(catalogue: Catalogue, id: str) -> Decision:
    if id not in catalogue.audiences:
        raise RequestError(404, f"there is no audience {shorten(id)}")
    audiences = {other: kept for other, kept in catalogue.audiences.items() if other != id}
    return Decision(replace(catalogue, audiences=audiences))


def serving(catalogue: Catalogue, sizes: Mapping[str, int], least: int) -> Decision | None:
    """Serve just those that have enough users. None if that changes nothing."""
    changed = {
        id: replace(audience, served=not audience.served)
        for id, audience in catalogue.audiences.items()
        if id in sizes and audience.served != is_large_enough(sizes[id], least)
    }
    return (
        Decision(replace(catalogue, audiences=catalogue.audiences | changed)) if changed else None
    )


def is_large_enough(users: int, least: int) -> bool:
    return users >= least or least <= 1
