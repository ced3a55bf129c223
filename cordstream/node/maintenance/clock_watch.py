"""Pausing expiry when the clock jumps ahead, since it would otherwise remove everyone."""

from cordstream.logs import log
from cordstream.node.maintenance.task import Turn
from cordstream.node.pipeline import Pipeline
from cordstream.records.upkeep import ClockGuard

_SAVE_EVERY_S = 5


class ClockWatch:
    """It also saves the time of day now and then, so that a restart can notice a jump."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._store, self._clock = pipeline.store, pipeline.clock
        serving, self._save_at = self._store.serving, self._clock.steady()
        self._guard = ClockGuard(
            serving.trusted_ms, serving.expiry_paused, self._clock.now_ms(), self._save_at
        )
        if serving.expire_after or serving.expiry_paused:  # before any lookup is answered
            self._save()

    def due(self, turn: Turn) -> bool:
        serving = self._store.serving
        saves = serving.expire_after is not None and turn.now >= self._save_at
        return self._jumped() != serving.expiry_paused or saves

    def step(self, turn: Turn) -> bool:
        self._save()
        return False

    def resume_expiry(self) -> None:
        self._guard.trust(self._clock.now_ms(), self._clock.steady())
        self._save()

    def _jumped(self) -> bool:
        expire_after = self._store.serving.expire_after
        jumped = self._guard.jumped(self._clock.now_ms(), self._clock.steady(), expire_after or 0)
        return jumped and expire_after is not None

    def _save(self) -> None:
        serving = self._store.serving
        with self._store.transaction():
            if not self._jumped():
                serving.trust_clock(self._clock.now_ms())
            elif not serving.expiry_paused:
                serving.doubt_clock()
                log.error(
                    "the clock jumped ahead, so expiry is paused",
                    remedy="correct the clock, or if it is right run "
                    "`cordstream admin resume-expiry`",
                )
        self._save_at = self._clock.steady() + _SAVE_EVERY_S
