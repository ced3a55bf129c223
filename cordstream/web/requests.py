"""The queries and bodies of the routes that an HTTP process answers by itself."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from cordstream.schema.limits import MAX_CAMPAIGNS

Levels = dict[str, str | float | None] | list[str | float | None]


class NoQuery(Struct, forbid_unknown_fields=True):
    pass


class View(NoQuery):
    format: Literal["membership", "openrtb", "gam", "iab"] = "membership"
    explain: bool = False


class PageQuery(NoQuery):
    core: bool = False
    cursor: Annotated[str, Meta(pattern="^[0-9a-f]{1,16}$")] = "0"
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class MemberQuery(PageQuery):
    min_weight: Annotated[float, Meta(ge=0, le=1)] | None = None


class Rank(Struct):
    user: str
    campaigns: Annotated[list[str], Meta(max_length=MAX_CAMPAIGNS)]


class Lookup(Struct):
    users: list[str]


class Score(Struct):
    levels: Levels
    user: str | None = None


class RawScore(Struct):
    levels: Raw
    user: str | None = None


class Profile(Struct):
    user: str
    levels: Levels
    ts: int | None = None
    scaled_from: int | None = None
    consent: bool | str | None = None
    gpc: bool | None = None
