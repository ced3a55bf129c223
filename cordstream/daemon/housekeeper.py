"""What a state needs between batches: folding, scrubbing, renewing, sweeping and the time."""

import math
from collections import deque
from collections.abc import Generator
from typing import Any, TypeAlias

from cordstream.daemon.pipeline import Pipeline
from cordstream.daemon.sweeper import Sweeper
from cordstream.logs import log
from cordstream.records.upkeep import ClockGuard
from cordstream.store.writer import MAX_WAL_BYTES

Job: TypeAlias = Generator[None, None, Any]
"""Work that yields whenever it has to wait, so that the loop goes on."""

# An erased id is in no file once it has been folded and then scrubbed. A row is due to be folded
# at the second mark after it came, and at the third that counts for more than any delay.
_MARK_S, _SCRUB_WITHIN_S = 10, 10
_QUIET_S = 0.1
_NEARLY_FULL = 0.85
_PIECE_BYTES, _PIECES_WHEN_BEHIND, _MOST_PIECES = 2**18, 12, 64
_HEARTBEAT_S = _SHRINK_AFTER_S = 5
_SWEEP_WHEN_BUSY_S = 0.5


class Housekeeper:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._store, self._clock = pipeline, pipeline.store, pipeline.clock
        self.sweeper = Sweeper(pipeline)
        now, facts = self._clock.steady(), self._store.facts
        self._guard = ClockGuard(facts.trusted_ms, facts.expiry_paused, self._clock.now_ms(), now)
        self._wanted_seq = 0  # someone waits for the journal's rows up to here
        self._marks = deque([0] * 3, maxlen=3)  # its last row at each of the latest marks
        self._mark_at = self._quiet_from = self._heartbeat_at = self._shrink_at = now
        self._sweep_at = self._swept_at = self._expire_at = now
        self._sweep_work_s, self._pieces = 0.0, 1
        self._scrub_at: float | None = now  # a crash may have come between a fold and its scrub
        self._removals = 0
        self.watch_clock()

    def step(self, consumed: bool, behind: bool, may_publish: bool) -> bool:
        """Do one piece of what is due. `behind` says that live traffic is waiting."""
        now = self._clock.steady()
        if consumed:
            self._quiet_from, self._pieces = max(self._quiet_from, now + _QUIET_S), 1
        self.watch_clock()
        swept = may_publish and self._sweep(now, behind)
        folded = self._fold(now, quiet=now >= self._quiet_from and not swept, behind=behind)
        self._scrub(now)
        if consumed or folded:
            self._shrink_at = now + _SHRINK_AFTER_S
        elif now >= self._shrink_at:
            folded = self._store.shrink()
            if not folded:  # a reader or a checkpoint may be in the way
                self._shrink_at = math.inf if self._store.empty_wal() else now + _SHRINK_AFTER_S
        return swept or folded

    def folded(self) -> Job:
        """Wait until all that is journalled now is in the summary."""
        self._wanted_seq = seq = max(self._wanted_seq, self._store.journal_range()[1])
        while self._holds(seq) or self._store.unabsorbed:
            yield

    def _holds(self, seq: int) -> bool:
        """Whether the journal still has a row up to this one."""
        return 0 < self._store.journal_range()[0] <= seq

    def finish(self) -> None:
        """Leave the state tidy, as for a stop."""
        self._store.fold_all()
        self._store.scrub()

    def watch_clock(self) -> None:
        now_ms, now, facts = self._clock.now_ms(), self._clock.steady(), self._store.facts
        expire_after = facts.expire_after
        jumped = self._guard.jumped(now_ms, now, expire_after or 0) and expire_after is not None
        if jumped and not facts.expiry_paused:
            log.error(
                "the clock jumped ahead, so expiry is paused",
                remedy="correct the clock, or if it is right run `cordstream admin resume-expiry`",
            )
        if jumped != facts.expiry_paused or (expire_after and now >= self._heartbeat_at):
            with self._store.transaction():
                facts.expiry_paused = jumped
                facts.trusted_ms = facts.trusted_ms if jumped else now_ms
            self._heartbeat_at = now + _HEARTBEAT_S

    def resume_expiry(self) -> None:
        self._guard.trust(self._clock.now_ms(), self._clock.steady())
        self.watch_clock()

    def _sweep(self, now: float, behind: bool) -> bool:
        store, kafka = self._store, self._pipeline.config.kafka
        expire_after, sweep = store.facts.expire_after, store.notes.sweep
        if not sweep.shards_left:
            self._sweep_work_s = 0
            if expire_after and now >= self._expire_at:
                store.start_sweep()
        if not sweep.shards_left or now < self._sweep_at:
            return False
        if behind and now < self._swept_at + _SWEEP_WHEN_BUSY_S:
            return False
        published = self.sweeper.step()
        self._swept_at = self._clock.steady()
        self._sweep_at = now + (published / kafka.republish_rate if kafka else 0)
        self._sweep_work_s += self._swept_at - now
        if expire_after:  # often, but never for more than a tenth of the time
            self._expire_at = now + max(min(expire_after / 4, 15), 10 * self._sweep_work_s)
        return True

    def _fold(self, now: float, quiet: bool, behind: bool) -> bool:
        """Live traffic waits for one piece at most. With a queue, or none, longer turns pay."""
        store = self._store
        if now >= self._mark_at:
            self._mark_at = now + _MARK_S
            self._marks.append(store.journal_range()[1])
        late, due, _ = self._marks
        crowded = store.journal_fill > _NEARLY_FULL and not behind
        owed = store.unabsorbed or self._holds(max(due, self._wanted_seq))
        if not (owed or crowded or (quiet and store.unfolded())):
            return False
        self._pieces = min(2 * self._pieces, _MOST_PIECES) if quiet else 1
        hurry = _MOST_PIECES if self._holds(late) else _PIECES_WHEN_BEHIND * behind
        store.fold(_PIECE_BYTES * max(self._pieces, hurry))
        if not store.unabsorbed and store.summary.outgrown:
            log.info("renewing the summary", radius=store.summary.tree.radius)
            store.renew_summary()
            self._pipeline.metrics.renewals.inc()
        self._pipeline.metrics.rebuilds.inc(store.summary.take_rebuilds())
        # Each fold saves the summary, so a trickle of records must not cause one each.
        if not store.unfolded():
            self._quiet_from = now + min(10 * (self._clock.steady() - now), 1)
        return True

    def _scrub(self, now: float) -> None:
        store = self._store
        if store.removals > self._removals and self._scrub_at is None:
            self._scrub_at = now + _SCRUB_WITHIN_S
        if self._scrub_at is not None and now >= self._scrub_at:
            self._removals = store.removals
            self._scrub_at = None if store.scrub() else now + 2
        elif store.wal_bytes() > MAX_WAL_BYTES:  # readers have kept it from starting over
            store.empty_wal()
