"""A model's segments, as HTTP, the command line and the segments topic give them out."""

from msgspec import UNSET, Struct, UnsetType

Shares = dict[str, list[float]]  # per topic, the share of users at each level


class Segment(Struct, kw_only=True):
    id: int
    name: str
    users: int
    reach: int
    share: float
    core_share: float
    levels: Shares
    unknown: dict[str, float]


class Segments(Struct, kw_only=True):
    """Before the first model there is only `model`, which is 0, and an empty `segments`."""

    model: int
    created_ms: int | UnsetType = UNSET
    cost: float | UnsetType = UNSET
    segments: list[Segment]
    audience: Shares | UnsetType = UNSET
    estimated: bool | UnsetType = UNSET  # whether the numbers of users are estimates, not counts


class Comparison(Segments, kw_only=True):
    """Another model's segments, and what would change if it replaced the one in use.

    Every figure of both models is measured on the same sample of today's users.
    """

    against: int  # the model in use
    cost_in_use: float
    preview: str | None = None  # of picked cells: give it to `apply` to get exactly these segments
    moved_share: float
    moved_users: int
    added: list[int]
    removed: list[int]
