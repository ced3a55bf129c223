"""The pass over stored users that publishes changed memberships and expires silent users."""

from collections import Counter

import numpy as np

from cordstream.compiled import Array
from cordstream.daemon.opening import event_settings
from cordstream.daemon.pipeline import Pipeline, Step
from cordstream.model.model import score
from cordstream.profiles.edges import LevelRule
from cordstream.records.upkeep import expired, moved
from cordstream.records.users import EXPIRED, Users
from cordstream.schema.batch import PROFILE

_USERS_AT_ONCE = 10_000


class Sweeper:
    """Its place is saved with each step, and repeating a step changes nothing."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._store = pipeline, pipeline.store

    @property
    def backlog(self) -> int:
        """About how many users are yet to be looked at."""
        store, left = self._store, self._store.notes.sweep.shards_left
        return max(store.users * left // (store.addresses.shard_count + 1), min(left, 1))

    def step(self) -> int:
        """Look at the next users. Returns how many were published again or withdrawn."""
        store, sweep = self._store, self._store.notes.sweep
        addresses, step = store.addresses, Step()
        shard = addresses.shard(sweep.cursor)
        home = addresses.home(shard)
        cursor = addresses.start(min(addresses.shards_of([home + 1])[0], shard + sweep.shards_left))
        if home in store.facts.served:
            users, cursor = store.read_on(sweep.cursor, cursor, _USERS_AT_ONCE)
            step = self._changes(users, sweep.everyone)
        left, cursor = sweep.shards_left - (addresses.shard(cursor) - shard), cursor % addresses.end
        if step.users:
            self._pipeline.commit(step)
        with store.transaction():
            sweep.cursor, sweep.shards_left = cursor, left
            if sweep.everyone and not left:
                sweep.everyone = store.notes.unlogged = False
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
            records, now_ms, None if store.facts.expiry_paused else store.facts.expire_after
        )
        # Stamped while the clock was ahead: such a user would never expire.
        misdated = records["received"] > now_ms // 1000 + 3600
        profiles = records["kind"] == PROFILE
        tolerance, min_weight = config.model.weight_tolerance, store.facts.min_weight
        changed = moved(records["published"], scored, tolerance, min_weight)
        changed |= gone | misdated | relevelled
        users.set_published(scored)
        records["received"][misdated] = now_ms // 1000
        records["kind"][gone & profiles] = EXPIRED
        outcomes = Counter(expired=int(np.count_nonzero(gone & profiles)))
        return Step(users.where(changed & profiles | everyone), outcomes=outcomes)
