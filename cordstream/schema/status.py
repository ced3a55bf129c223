"""What a daemon, or a state at rest, says of itself."""

from enum import StrEnum
from typing import Literal

import msgspec

RoleName = Literal["worker", "replica", "stopped"]
KafkaState = Literal["off", "up", "down"]
Lag = list[tuple[str, int, int]]  # a Kafka topic, a partition, and its unread records

LOOKUP_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Skip(StrEnum):
    """Why a sound event was not counted as a view."""

    NO_TOPIC = "with no topic in the schema"
    DROPPED = "dropped by a rule"
    OTHER_TYPE = "of other types"
    NOT_SERVED = "errors and redirects"
    NOT_GET = "not GET"
    ASSET = "assets"
    NO_USER = "by visitors with no id"
    ROBOT = "by robots"
    REFUSED = "with consent refused"
    NO_CONSENT = "with no consent signal"


class Unmatched(msgspec.Struct, frozen=True):
    path: str  # or the topic that an event with no URL named
    events: int  # an estimate


class SummaryStatus(msgspec.Struct, frozen=True, kw_only=True):
    users: int = 0
    entries: int = 0
    capacity: int = 0
    bytes: int = 0
    radius: int = 0


class Status(msgspec.Struct, frozen=True, kw_only=True):
    users: int = 0  # this worker's own
    model: int = 0
    backlog: int = 0
    summary: SummaryStatus = msgspec.field(default_factory=SummaryStatus)
    waiting_for: str | None = None
    role: RoleName = "stopped"
    ready: bool = False
    leader: bool = False
    kafka: KafkaState = "off"
    homes: list[int] = []
    lag: Lag = []
    offsets: Lag = []  # the same, but with the next offset to read
    skipped: dict[str, int] = {}  # events since this node started, by reason
    unmatched: list[Unmatched] = []  # the commonest pages with no topic
    audiences: int = 0
    audience_problems: dict[str, str] = {}  # by id
    publish_backlog: int = 0
    expiry_paused: bool = False
    segments: int = 0
    control: str = "automatic"
    verdict: str = ""  # of the last refinement
    cost: float = 0
    drift: float = 0
    churn: float = 0
    model_ms: int = 0
    refined_ms: int = 0
    refine_every_s: float = 0
    state_bytes: int = 0
    disk_free_bytes: int = 0


class Reject(msgspec.Struct, frozen=True):
    """The latest of `count` rejections for one reason."""

    at_ms: int
    where: str
    reason: str
    count: int


class HealthSample(msgspec.Struct, frozen=True, kw_only=True):
    at_ms: int
    records_per_second: float  # not counting the rejected ones
    rejected_per_second: float
    users: int
    lag: int
    backlog: int
    entries: int
    radius: int


class Health(msgspec.Struct, frozen=True):
    samples: list[HealthSample]
    rejects: list[Reject]
    outcomes: dict[str, int]  # what became of the records since this node started
    skipped: dict[str, int]
    unmatched: list[Unmatched]
    audience_problems: dict[str, str]
