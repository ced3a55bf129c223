"""The sweep: a pass over stored users that publishes changed memberships and expires users.

Its place is saved with each step, and repeating a step changes nothing.
"""

from collections import Counter

import numpy as np

from cordstream.compiled import Array
from cordstream.model.model import score
from cordstream.node.maintenance.task import Turn
from cordstream.node.opening import event_settings
from cordstream.node.pipeline import Commit, Pipeline, Step
from cordstream.profiles.edges import LevelRule
from cordstream.records.record import expire, is_profile
from cordstream.records.upkeep import expired, moved
from cordstream.records.users import Users

_USERS_AT_ONCE = 10_000
_WHEN_BEHIND_EVERY_S = 0.5
_EXPIRE_EVERY_S = 15


class Sweeping:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._store, self._clock = pipeline, pipeline.store, pipeline.clock
        self._next_at = self.stepped_at = self._clock.steady()
        self.work_s = 0.0  # spent on all sweeps so far

    @property
    def backlog(self) -> int:
        """About how many users are yet to be looked at."""
        store, left = self._store, self._store.progress.sweep.shards_left
        return max(store.users * left // (store.addresses.shard_count + 1), min(left, 1))

    def due(self, turn: Turn) -> bool:
        """Live traffic comes first, but never keeps a sweep from moving altogether."""
        yields = turn.behind and turn.now < self.stepped_at + _WHEN_BEHIND_EVERY_S
        under_way = self._store.progress.sweep.shards_left > 0
        return bool(turn.commit and under_way and turn.now >= self._next_at and not yields)

    def step(self, turn: Turn) -> bool:
        assert turn.commit
        published, kafka = self.advance(turn.commit), self._pipeline.config.kafka
        self.stepped_at = self._clock.steady()
        self._next_at = turn.now + (published / kafka.republish_rate if kafka else 0)
        self.work_s += self.stepped_at - turn.now
        return True

    def advance(self, commit: Commit) -> int:
        """Look at the next users. Returns how many were published again or withdrawn."""
        store, sweep = self._store, self._store.progress.sweep
        addresses, step = store.addresses, Step()
        shard = addresses.shard(sweep.cursor)
        home = addresses.home(shard)
        cursor = addresses.start(min(addresses.shards_of([home + 1])[0], shard + sweep.shards_left))
        if home in store.serving.served:
            enough = min(_USERS_AT_ONCE, self._pipeline.pace.rows)
            users, cursor = store.read_on(sweep.cursor, cursor, enough)
            step = self._changes(users, sweep.everyone)
        if step.users:
            commit(step)
        with store.transaction():
            store.progress.swept_to(cursor % addresses.end, addresses.shard(cursor) - shard)
        return len(step.users or ())

    def _level_again(self, users: Users) -> Array | bool:
        """The rule for levels may have changed since a user's last click."""
        config, store = self._pipeline.config, self._store
        if not (config.kafka and config.kafka.events):
            return False
        from cordstream.records.clicks import level_again  # it loads pyarrow

        return level_again(LevelRule.of(event_settings(config, store), store.schema), users.records)

    def _changes(self, users: Users, everyone: bool) -> Step:
        store, config, now_ms = self._store, self._pipeline.config, self._pipeline.clock.now_ms()
        records, relevelled = users.records, self._level_again(users)
        scored = score(store.model, users.levels, users.scaled_from).rows
        gone = expired(
            records, now_ms, None if store.serving.expiry_paused else store.serving.expire_after
        )
        # Stamped while the clock was ahead: such a user would never expire.
        misdated = records["received"] > now_ms // 1000 + 3600
        profiles = is_profile(records)
        tolerance, min_weight = config.model.weight_tolerance, store.serving.min_weight
        changed = moved(records["published"], scored, tolerance, min_weight)
        changed |= gone | misdated | relevelled
        users.set_published(scored)
        records["received"][misdated] = now_ms // 1000
        expire(records, gone & profiles)
        outcomes = Counter(expired=int(np.count_nonzero(gone & profiles)))
        return Step(users.where(changed & profiles | everyone), outcomes=outcomes)


class Expiry:
    """Start a sweep for silent users often, but never spend over a tenth of the time on it."""

    def __init__(self, pipeline: Pipeline, sweeping: Sweeping) -> None:
        self._store, self._sweeping = pipeline.store, sweeping
        self._work_s: float | None = None  # the sweeps' total when this last started one

    def due(self, turn: Turn) -> bool:
        expire_after, sweeping = self._store.serving.expire_after, self._sweeping
        if not (turn.commit and expire_after) or self._store.progress.sweep.shards_left:
            return False
        if self._work_s is None:
            return True
        pause_s = max(min(expire_after / 4, _EXPIRE_EVERY_S), 10 * (sweeping.work_s - self._work_s))
        return turn.now >= sweeping.stepped_at + pause_s

    def step(self, turn: Turn) -> bool:
        self._work_s = self._sweeping.work_s
        self._store.start_sweep()
        return False
