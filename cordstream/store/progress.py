"""How far the writer has got with its long tasks. It is stored as JSON, under the key `notes`.

Only the methods here change it, and they do so inside one of the writer's transactions.
"""

import uuid
from collections.abc import Collection

import msgspec

from cordstream.profiles.settings import CountingSettings
from cordstream.records.stream_clock import Newest, merged

_COPY_AFTER_REMOVAL_MS = 3600 * 1000
_MOST_LOG_BATCHES = 200_000
COUNTING_OF_FORMAT_1 = CountingSettings(max_views=0)  # it never scaled counts


class Sweep(msgspec.Struct, kw_only=True):
    """A pass over the stored users, which resumes after a restart."""

    cursor: int = 0
    shards_left: int = 0
    everyone: bool = False  # publish even those whose membership has not changed

    def start(self, shards: int, everyone: bool) -> None:
        """Go once round from wherever the last sweep is, so that no user waits for ever."""
        self.shards_left = shards + 1  # the cursor may be in the middle of a shard
        self.everyone |= everyone

    def rewind(self) -> None:
        self.cursor = 0

    def cancel(self) -> None:
        self.shards_left = 0


class LogPosition(msgspec.Struct, kw_only=True):
    """How much of one home's changelog the state holds. `cluster.changelog` explains copies."""

    seq: int = 0  # the number of the last batch
    offset: int = 0  # reading from this Kafka offset misses no later batch
    whole: bool = True  # false from a gap in the log until the end of the next full copy
    copying: bool = False  # whether a full copy has begun since the last gap
    first: int = 0  # the oldest batch that may still be in the log
    copy_start: int = 0  # the first batch of the latest copy
    since_copy: int = 0  # how many users have been logged since then
    removed_seq: int = 0  # the last batch that removed a user
    removed_ms: int = 0  # since when the log has held a removed user; 0 if it holds none

    def append(self, seq: int, kind: str, users: int, removes: bool, now_ms: int) -> None:
        """Note one more batch, whether it was written here or read."""
        if seq != self.seq + 1:
            self.miss_a_batch()
        self.seq, self.first = seq, self.first or seq
        if kind == "change":
            self.since_copy += users
        if removes:
            self.removed_seq, self.removed_ms = seq, self.removed_ms or now_ms
        if kind == "copy start":
            self.copying, self.copy_start = True, seq
        if kind == "copy end" and self.copying:
            self.whole, self.copying, self.since_copy = True, False, 0
            self.removed_ms = now_ms if self.removed_seq > self.copy_start else 0

    def miss_a_batch(self) -> None:
        self.whole = self.copying = False

    def read_from(self, offset: int) -> None:
        self.offset = offset

    def withdraw_before(self, seq: int) -> None:
        self.first = seq

    def needs_copy(self, users: int, now_ms: int) -> bool:
        """Whether the log has grown long, or has held a removed user for long enough."""
        return (
            self.since_copy > 3 * users + 100_000
            or self.seq - self.first > _MOST_LOG_BATCHES + users // 10
            or 0 < self.removed_ms < now_ms - _COPY_AFTER_REMOVAL_MS
        )


def _new_worker_id() -> str:
    return uuid.uuid4().hex


class Progress(msgspec.Struct, kw_only=True):
    worker: str = msgspec.field(default_factory=_new_worker_id)  # its name in the consumer group
    newest_ms: int = 0  # no stored `ts` is later
    unfolded: int = 0  # the records in the journal
    unfolded_bytes: int = 0
    sweep: Sweep = msgspec.field(default_factory=Sweep)
    kafka: dict[str, str] = {}  # the ids of the cluster and its topics, as last seen
    logs: dict[int, LogPosition] = {}  # by home
    unlogged: bool = False  # whether the state holds changes that Kafka lacks
    orphaned: bool = False  # whether it holds one worker's share of a changelog that was lost
    pseudonyms: str = ""  # a digest of the key that clicks' user ids are hashed with
    counting: CountingSettings = COUNTING_OF_FORMAT_1  # as last configured
    newest_views: Newest = []  # for the stream's clock
    faded_ms: int = 0  # the stream's time when the last sweep for fading began

    configured_edition: int = 0  # the edition of the topics that this node's config last had

    def configure_edition(self, edition: int) -> None:
        self.configured_edition = edition

    def become_another_worker(self) -> None:
        self.worker = _new_worker_id()

    def count_unfolded(self, records: int, size: int) -> None:
        """Both are negative for what leaves the journal."""
        self.unfolded, self.unfolded_bytes = self.unfolded + records, self.unfolded_bytes + size

    def saw_time(self, ts_ms: int) -> None:
        self.newest_ms = max(self.newest_ms, ts_ms)

    def use_pseudonyms(self, digest: str) -> None:
        self.pseudonyms = digest

    def count_by(self, counting: CountingSettings) -> None:
        self.counting = counting

    def saw_views(self, newest: Newest) -> None:
        self.newest_views = merged(self.newest_views, newest)

    def fade_to(self, stream_ms: int) -> None:
        self.faded_ms = stream_ms

    def changed_without_kafka(self) -> None:
        self.unlogged = True

    def swept_to(self, cursor: int, shards: int) -> None:
        """When a sweep of everyone ends, Kafka has all that the state holds."""
        self.sweep.cursor, self.sweep.shards_left = cursor, self.sweep.shards_left - shards
        if self.sweep.everyone and not self.sweep.shards_left:
            self.sweep.everyone = self.unlogged = False

    def attach(self, kafka: dict[str, str], reattach: bool, blank: bool, homes: int) -> set[str]:
        """Follow this cluster and these topics from now on. Returns the roles whose id changed."""
        changed = {role for role, now in kafka.items() if (self.kafka.get(role) or now) != now}
        partial = 0 < len(self.logs) < homes
        if changed & {"cluster", "changelog"}:
            self.logs, self.orphaned = {}, (self.orphaned or partial) and not blank
        for position in self.logs.values() if reattach else ():
            position.offset = 0
        self.kafka = kafka if "cluster" in changed else self.kafka | kafka
        self.unlogged = (self.unlogged or reattach) and not (blank or partial or self.orphaned)
        return changed

    def handed_over(self) -> None:
        self.orphaned = False

    def log_of(self, home: int) -> LogPosition:
        return self.logs.setdefault(home, LogPosition())

    def forget_logs(self, homes: Collection[int]) -> None:
        self.logs = {home: log for home, log in self.logs.items() if home not in homes}

    def demand_copies(self) -> None:
        for position in self.logs.values():
            position.removed_ms = 1  # as if a removed user had been in the log for ages

    def accept_lost_batches(self) -> None:
        """Take what the state holds as the whole of each home, and log it all again."""
        for position in self.logs.values():
            position.whole = True
        self.demand_copies()
