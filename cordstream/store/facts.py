"""The small things that a state knows about itself, kept as JSON in the `meta` table."""

import uuid

import msgspec

from cordstream.schema.memberships import DEFAULT_MIN_WEIGHT


class Sweep(msgspec.Struct, kw_only=True):
    """A pass over the stored users, which resumes after a restart."""

    cursor: int = 0
    shards_left: int = 0
    everyone: bool = False  # publish even those whose membership has not changed


class LogPlace(msgspec.Struct, kw_only=True):
    """How much of one home's changelog the state holds."""

    seq: int = 0  # of the last record
    offset: int = 0  # reading from here misses no later record
    whole: bool = True  # false from a gap in the log until the end of the next full copy
    copying: bool = False  # a full copy began since the last gap
    first: int = 0  # the oldest record that may not yet be withdrawn
    copy_start: int = 0  # of the latest copy
    since_copy: int = 0  # users logged
    removed_seq: int = 0  # the last record that removed a user
    removed_ms: int = 0  # since when the log has held a removed user; 0 if it holds none

    def demand_copy(self) -> None:
        self.removed_ms = 1  # as if a removed user had been in the log for ages


class Facts(msgspec.Struct, kw_only=True):
    """What a reader checks before each answer."""

    revision: int = 0  # rises with each change of layout, catalogue or model
    served: list[int] = msgspec.field(default_factory=lambda: [0])  # homes held here, and whole
    lease_ms: int | None = None  # after this, a worker's homes may have gone to another
    expire_after: float | None = None
    trusted_ms: int = 0  # the last time of day that the daemon believed
    expiry_paused: bool = False
    least_users: int = 1  # of a segment, or of a map cell that shows its levels
    min_weight: float = DEFAULT_MIN_WEIGHT  # at which a second segment counts for ads


class Notes(msgspec.Struct, kw_only=True):
    """What only the writer needs."""

    worker: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    newest_ms: int = 0  # no stored `ts` is later
    sweep: Sweep = msgspec.field(default_factory=Sweep)
    kafka: dict[str, str] = {}  # the ids of the cluster and its topics, as last seen
    logs: dict[int, LogPlace] = {}
    pseudonyms: str = ""  # a digest of the key that clicks' user ids are hashed with
    unlogged: bool = False  # the state holds changes that Kafka lacks
    max_views: int | None = 0  # `events.max_views` as last set. Format 1 never scaled counts
