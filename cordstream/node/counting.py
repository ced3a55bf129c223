"""Counting page views into their users' records."""

from functools import partial

from cordstream.node.admission import count_outcomes
from cordstream.node.opening import event_settings
from cordstream.node.pipeline import Pipeline, Step
from cordstream.profiles.counter import EventCounter
from cordstream.profiles.events import ERASURE, Events
from cordstream.records.clicks import count_views
from cordstream.wire.events import EventDecoder


class Counting:
    """Good for as long as the state's layout stays the same."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, store = pipeline, pipeline.store
        settings = event_settings(pipeline.config, store)
        self.decoder = EventDecoder(settings, store.schema, store.topics.renamed)
        self.counter = EventCounter(settings, store.schema)

    def count(self, step: Step, events: Events) -> None:
        """Extend a step with what these events change."""
        pipeline = self._pipeline
        fetch, now_ms = partial(pipeline.present, step), pipeline.clock.now_ms()
        users, admissions = count_views(self.counter, pipeline.store.layout, events, fetch, now_ms)
        pipeline.gate.note(users.records)
        step.add(pipeline.scored(users))
        step.outcomes.update(count_outcomes(admissions, events.topics == ERASURE))
