"""What a daemon, or a state at rest, says of itself."""

from typing import Literal

import msgspec

LOOKUP_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class SummaryStatus(msgspec.Struct, kw_only=True):
    users: int = 0
    entries: int = 0
    capacity: int = 0
    bytes: int = 0
    radius: int = 0


class Status(msgspec.Struct, kw_only=True):
    users: int = 0  # this worker's own
    model: int = 0
    backlog: int = 0
    summary: SummaryStatus = msgspec.field(default_factory=SummaryStatus)
    waiting_for: str | None = None
    role: Literal["worker", "replica", "stopped"] = "stopped"
    ready: bool = False
    leader: bool = False
    kafka: Literal["off", "up", "down"] = "off"
    homes: list[int] = []
    lag: list[tuple[str, int, int]] = []  # topic, partition, records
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
