"""From a reader's counters to their levels, as they are now."""

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.counter import decay_rate
from cordstream.profiles.edges import LevelRule
from cordstream.profiles.settings import EventSettings
from cordstream.schema.topics import UNKNOWN, Schema

_STEPS_PER_HALF_LIFE = 16


class Leveller:
    """A topic that a reader has never viewed keeps the level that it came with, if any."""

    def __init__(self, settings: EventSettings, schema: Schema) -> None:
        self.rule, self.rate = LevelRule.of(settings, schema), decay_rate(settings)

    def fade_time(self, stream_ms: int) -> int:
        """The stream's time in whole steps, so that everyone is faded to the same moment."""
        step_ms = max(int(1 / self.rate / _STEPS_PER_HALF_LIFE), 1) if self.rate else 0
        return step_ms and stream_ms // step_ms * step_ms

    def views_worth(self, levels: Array) -> Array:
        """[user, topic]: the fewest views that would give these levels."""
        table = np.zeros((len(self.rule.edges), UNKNOWN + 1), np.float32)
        for topic, edges in enumerate(self.rule.edges):
            table[topic, 1 : len(edges) + 1] = edges
        return np.asarray(table[np.arange(len(table)), levels])

    def level(self, records: Array, stream_ms: int) -> Array:
        """Cut stored counters into levels, in place. Returns which records that changed."""
        latest, counts = records["counters"]["latest"], records["counters"]["counts"]
        viewed = counts > 0
        if self.rate:
            away_ms = np.maximum(self.fade_time(stream_ms) - latest, 0)
            counts = counts * 2.0 ** (-away_ms * self.rate)[:, None]
        levels, scaled_from = self.rule.cut(counts)
        if (given := records["levels"] * ~viewed).any():
            levels |= given
            scaled_from = np.maximum(scaled_from, records["scaled_from"] * given.any(axis=1))
        changed = (levels != records["levels"]).any(axis=1) | (
            scaled_from != records["scaled_from"]
        )
        records["levels"], records["scaled_from"] = levels, scaled_from
        return np.asarray(changed)
