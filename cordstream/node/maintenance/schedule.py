"""The maintenance tasks, in the order in which each turn offers them the loop."""

from cordstream.node.maintenance.audience_counting import AudienceCounting
from cordstream.node.maintenance.clock_watch import ClockWatch
from cordstream.node.maintenance.files import Scrubbing, Shrinking, WalLimit
from cordstream.node.maintenance.folding import Folding, Renewal
from cordstream.node.maintenance.sweeping import Ageing, Fading, Sweeping
from cordstream.node.maintenance.task import Task, Turn
from cordstream.node.pipeline import Commit, Pipeline

# Tasks do more at once when input is behind, so after a mere hiccup they would keep it behind.
_BEHIND_AFTER_S = 1


class Maintenance:
    def __init__(self, pipeline: Pipeline) -> None:
        self._store, self._clock = pipeline.store, pipeline.clock
        self._input_at = self._caught_up_at = self._clock.steady()
        self.clock_watch = ClockWatch(pipeline)
        self.sweeping, self.folding = Sweeping(pipeline), Folding(pipeline)
        self.audience_counting = AudienceCounting(pipeline)
        self._tasks: list[Task] = [
            self.clock_watch,  # first, so that nobody is expired by a wrong clock
            Ageing(pipeline, self.sweeping),
            self.sweeping,
            Fading(pipeline),
            self.audience_counting,
            self.folding,
            Renewal(pipeline, self.folding),
            Scrubbing(self._store),
            WalLimit(self._store),
            Shrinking(self._store, self.folding),
        ]

    def step(
        self, consumed: bool, behind: bool, commit: Commit | None, leads: bool = False
    ) -> bool:
        """Do one piece of each task that is due. Returns whether more work may be waiting."""
        now = self._clock.steady()
        if consumed:
            self._input_at = now
        if not behind:
            self._caught_up_at = now
        turn = Turn(now, self._input_at, now > self._caught_up_at + _BEHIND_AFTER_S, commit, leads)
        for task in self._tasks:
            if task.due(turn) and task.step(turn):
                turn = turn._replace(worked=True)
        return turn.worked

    def finish(self) -> None:
        """Leave the state tidy, as for a stop."""
        self._store.fold_all()
        self._store.scrub()
