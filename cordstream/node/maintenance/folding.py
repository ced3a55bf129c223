"""When to fold the journal into the pages, and when to build the summary again.

Folding later means fewer page writes for each change. Every 10 s the number of the newest row is
noted, and a row is due once two such notes have passed it, which is 10 to 20 s after it arrived.

Most rows can then take their time. But an erased id stays in the pages until its shard is folded,
and a refinement waits for the summary, so the rows up to those are pressing. Folds grow while such
a row is due. After 10 s it is overdue, and is folded even if that delays input.
"""

from collections import deque

from cordstream.logs import log
from cordstream.node.jobs import Job
from cordstream.node.maintenance.task import Turn
from cordstream.node.pipeline import Pipeline

_NOTE_EVERY_S = 10
_QUIET_AFTER_S = 0.1
_NEARLY_FULL = 0.8
_PIECE_BYTES, _PIECES_WHEN_BEHIND, _MOST_PIECES = 2**18, 12, 64


class Folding:
    def __init__(self, pipeline: Pipeline) -> None:
        self._store, self._clock, self._metrics = pipeline.store, pipeline.clock, pipeline.metrics
        self._awaited_row = 0  # a job waits for the journal's rows up to this one
        self._noted_rows = deque([0] * 3, maxlen=3)  # overdue, due, and the latest
        self._note_at = self._rest_until = self.folded_at = self._clock.steady()
        self._pieces = 1

    def finished(self) -> Job:
        """Wait until all that is in the journal now is in the summary."""
        self._awaited_row = row = max(self._awaited_row, self._store.journal_range()[1])
        while self._holds(row) or self._store.unabsorbed:
            yield

    def due(self, turn: Turn) -> bool:
        return turn.now >= self._note_at or self._wanted(turn)

    def step(self, turn: Turn) -> bool:
        store = self._store
        if turn.now >= self._note_at:
            self._note_at = turn.now + _NOTE_EVERY_S
            self._noted_rows.append(store.journal_range()[1])
            if not self._wanted(turn):
                return False
        store.fold(_PIECE_BYTES * self._next_pieces(turn))
        self._metrics.rebuilds.inc(store.summary.take_rebuilds())
        self.folded_at = turn.now
        # Each fold saves the summary, so a trickle of records must not cause a fold each.
        if not store.unfolded():
            self._rest_until = turn.now + min(10 * (self._clock.steady() - turn.now), 1)
        return True

    def _wanted(self, turn: Turn) -> bool:
        store = self._store
        return bool(
            store.unabsorbed
            or self._holds(max(self._noted_rows[1], self._awaited_row))
            or (store.journal_fill > _NEARLY_FULL and not turn.behind)
            or (self._quiet(turn) and store.unfolded())
        )

    def _quiet(self, turn: Turn) -> bool:
        return not turn.worked and turn.now >= max(turn.input_at + _QUIET_AFTER_S, self._rest_until)

    def _next_pieces(self, turn: Turn) -> int:
        """Live traffic waits for one piece, or for a few more as a deadline or an overflow nears.

        Larger folds cost less for each user. They are used when nobody is waiting, and when input
        is so far behind that only throughput matters.
        """
        still_quiet = self._quiet(turn) and turn.input_at < self.folded_at
        self._pieces = min(2 * self._pieces, _MOST_PIECES) if still_quiet else 1
        pressing = max(self._store.last_removal_row, self._awaited_row)
        overdue, due, _ = (self._holds(min(row, pressing)) for row in self._noted_rows)
        lateness = due * (1 - (self._note_at - turn.now) / _NOTE_EVERY_S)
        fullness = (self._store.journal_fill - _NEARLY_FULL) / (1 - _NEARLY_FULL)
        urgency = max(lateness, fullness, turn.behind)
        return _MOST_PIECES if overdue else max(self._pieces, int(urgency * _PIECES_WHEN_BEHIND))

    def _holds(self, row: int) -> bool:
        """Whether the journal still has a row up to this one."""
        return 0 < self._store.journal_range()[0] <= row


class Renewal:
    """The summary's radius only grows. Start it again once the users who grew it have gone."""

    def __init__(self, pipeline: Pipeline, folding: Folding) -> None:
        self._store, self._metrics, self._folding = pipeline.store, pipeline.metrics, folding

    def due(self, turn: Turn) -> bool:
        just_folded = turn.worked and self._folding.folded_at == turn.now
        return just_folded and not self._store.unabsorbed and self._store.summary.outgrown

    def step(self, turn: Turn) -> bool:
        log.info("renewing the summary", radius=self._store.summary.tree.radius)
        self._store.renew_summary()
        self._metrics.renewals.inc()
        return True
