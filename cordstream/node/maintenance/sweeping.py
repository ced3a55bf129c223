"""The sweep: a pass over stored users that publishes changed memberships and expires users.

Its place is saved with each step, and repeating a step changes nothing.
"""

import math

import numpy as np

from cordstream.node.maintenance.task import Turn
from cordstream.node.pipeline import Commit, Pipeline, Step
from cordstream.records.record import LOGIN, expire, is_kind, is_profile
from cordstream.records.upkeep import moved
from cordstream.records.users import Users
from cordstream.schema.batch import PROFILE

_USERS_AT_ONCE = 10_000
_WHEN_BEHIND_EVERY_S = 0.5
_EXPIRE_EVERY_S = 15
_SHARE_OF_AGE = 0.01  # of the shortest that a rule names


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
        if step.users or step.forwarded:
            commit(step)
        with store.transaction():
            store.progress.swept_to(cursor % addresses.end, addresses.shard(cursor) - shard)
        return len(step.users or ())

    def _changes(self, users: Users, everyone: bool) -> Step:
        pipeline, store, now_ms = self._pipeline, self._store, self._clock.now_ms()
        records, counts_clicks = users.records, bool(store.layout.counters)
        # Interests may have faded, or the rule for levels changed, since a reader's last click.
        changed = counts_clicks and pipeline.leveller.level(records, pipeline.stream_ms())
        published, audiences = records["published"].copy(), records["audiences"].copy()
        pipeline.scored(users)
        gone = is_kind(records, PROFILE, LOGIN) & (records["received"] <= pipeline.expired_s())
        gone &= not store.serving.expiry_paused
        # Stamped while the clock was ahead: such a user would never expire.
        misdated = records["received"] > now_ms // 1000 + 3600
        tolerance, min_weight = pipeline.config.model.weight_tolerance, store.serving.min_weight
        changed |= moved(published, records["published"], tolerance, min_weight)
        changed |= misdated | (audiences != records["audiences"])
        records["received"][misdated] = now_ms // 1000
        step = Step(users.where((changed & is_profile(records) | everyone) & ~gone))
        if gone.any():
            self._expire(step, users[gone])
        return step

    def _expire(self, step: Step, users: Users) -> None:
        if self._store.layout.counters:  # their aliases and archives go with them
            with self._pipeline.readers(step) as readers:
                readers.expire(users.ids)
        else:
            expire(users.records, np.arange(len(users)))
            step.add(users)
            step.outcomes["expired"] += len(users)


class Fading:
    """Start a sweep each time that the stream's clock has moved on by a step of fading."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._store = pipeline, pipeline.store

    def due(self, turn: Turn) -> bool:
        progress = self._store.progress
        fades = turn.commit and self._store.layout.counters and progress.counting.half_life
        return bool(fades and not progress.sweep.shards_left and self._time() != progress.faded_ms)

    def step(self, turn: Turn) -> bool:
        self._store.progress.fade_to(self._time())
        self._store.start_sweep()
        return True

    def _time(self) -> int:
        return self._pipeline.leveller.fade_time(self._pipeline.stream_ms())


class Ageing:
    """Start sweeps for silent users, who expire or leave audiences with a rule on recency.

    They are frequent, but never take over a tenth of the time.
    """

    def __init__(self, pipeline: Pipeline, sweeping: Sweeping) -> None:
        self._store, self._sweeping = pipeline.store, sweeping
        self._work_s: float | None = None  # the sweeps' total when this last started one

    def due(self, turn: Turn) -> bool:
        store, sweeping = self._store, self._sweeping
        expire_after, age_s = (
            store.serving.expire_after,
            store.matcher and store.matcher.shortest_age_s,
        )
        if not (turn.commit and (expire_after or age_s)) or store.progress.sweep.shards_left:
            return False
        if self._work_s is None:
            return True
        wanted_s = min(expire_after / 4, _EXPIRE_EVERY_S) if expire_after else math.inf
        wanted_s = min(wanted_s, age_s * _SHARE_OF_AGE if age_s else math.inf)
        pause_s = max(wanted_s, 10 * (sweeping.work_s - self._work_s))
        return turn.now >= sweeping.stepped_at + pause_s

    def step(self, turn: Turn) -> bool:
        self._work_s = self._sweeping.work_s
        self._store.start_sweep()
        return False
