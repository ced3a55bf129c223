"""The shapes of requests and answers, for checking the one and documenting both."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from cordstream.model.catalogue import Event
from cordstream.schema.limits import MAX_MAP_SIDE, MAX_NAME_CHARS, MAX_SEGMENTS
from cordstream.wire.memberships import Membership, Share

Levels = dict[str, str | float | None] | list[str | float | None]


class View(Struct):
    format: Literal["membership", "openrtb", "gam"] = "membership"
    explain: bool = False


class MemberQuery(Struct):
    min_weight: Annotated[float, Meta(ge=0, le=1)] | None = None
    core: bool = False
    cursor: Annotated[str, Meta(pattern="^[0-9a-f]{1,16}$")] = "0"
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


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


class Name(Struct):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS)] | None


class Cells(Struct):
    cells: Annotated[
        list[Annotated[int, Meta(ge=0, lt=MAX_MAP_SIDE**2)]],
        Meta(min_length=1, max_length=MAX_SEGMENTS),
    ]


class Distance(Struct):
    id: int
    name: str
    distance: float


class DecidingTopic(Struct):
    """`margin` is how much nearer this topic puts the first segment than the second."""

    topic: str
    level: str | float
    margin: float


class Explanation(Struct):
    profile: dict[str, str | float | None]
    distances: list[Distance]
    topics: list[DecidingTopic]
    tiers: list[Share]


class Explained(Membership):
    explain: Explanation | None = None


class OpenRtbSegment(Struct):
    id: str
    name: str
    value: str


class OpenRtbData(Struct):
    id: str
    name: str
    segment: list[OpenRtbSegment]
    ext: dict[str, int] = {}


AnyView = (Explained, OpenRtbData, dict[str, list[str]])


class Results(Struct):
    results: list[Membership | None]


class Refusal(Struct):
    index: int
    error: str


class Receipt(Struct):
    accepted: int
    rejected: list[Refusal]


class Segment(Struct):
    id: int
    name: str
    users: int
    reach: int
    share: float
    core_share: float
    levels: dict[str, list[float]]
    unknown: dict[str, float]


class Segments(Struct):
    model: int
    segments: list[Segment]
    created_ms: int = 0
    cost: float = 0
    audience: dict[str, list[float]] = {}


class Comparison(Segments, kw_only=True):
    moved_share: float
    moved_users: int
    added: list[int]
    removed: list[int]


class Member(Struct):
    user: str
    weight: float
    core: bool


class Members(Struct):
    model: int
    members: list[Member]
    next: str | None


class Named(Struct):
    id: int
    name: str


class TopicScale(Struct):
    name: str
    levels: list[str | float]
    ordered: bool
    weight: float
    positions: str | list[float]


class Topics(Struct):
    topics: list[TopicScale]


class Cell(Struct):
    cell: int
    row: int
    column: int
    users: int
    distance: float
    segment: int
    levels: dict[str, str | float] | None
    mean_ranks: list[float] | None


class Map(Struct):
    model: int
    method: str
    side: int
    cells: list[Cell]


class Version(Struct):
    model: int


class KeptModel(Struct):
    model: int
    created_ms: int
    cost: float
    segments: int


class Sizes(Struct):
    at_ms: int
    users: dict[str, int]


class History(Struct):
    model: int
    control: Literal["automatic", "picked", "pinned"]
    models: list[KeptModel]
    lineage: list[Event]
    sizes: list[Sizes]


class Reject(Struct):
    at_ms: int
    where: str
    reason: str


class Health(Struct):
    samples: list[dict[str, float]]
    rejects: list[Reject]


class Probe(Struct):
    status: str


class Problem(Struct):
    type: str
    title: str
    status: int
    detail: str
