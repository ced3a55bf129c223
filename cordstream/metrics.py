"""Prometheus metrics. Counters move once per batch; gauges are read from the status at a scrape."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from cordstream.schema.status import LOOKUP_BUCKETS_S, Skip, Status

OUTCOMES = (
    "accepted",
    "erased",
    "stale",
    "suppressed",
    "rejected",
    "forwarded",
    "expired",
    "skipped",
    "refused",
    "replayed",
    "credited",
)
VERDICTS = ("published", "unchanged", "pinned", "failed")

_GAUGES: dict[str, tuple[str, Callable[[Status], float]]] = {
    "ready": ("1 while /readyz answers 200.", lambda s: s.ready),
    "leader": ("1 on the worker that refines the model.", lambda s: s.leader),
    "kafka_up": ("0 while Kafka is configured and cannot be reached.", lambda s: s.kafka != "down"),
    "users": ("Users stored here.", lambda s: s.users),
    "backlog": ("Records waiting to be consumed, absorbed or published.", lambda s: s.backlog),
    "publish_backlog": ("Users yet to be checked against the model.", lambda s: s.publish_backlog),
    "expiry_paused": ("1 after a jump of the clock has stopped expiry.", lambda s: s.expiry_paused),
    "tree_entries": ("Entries in the CF-tree.", lambda s: s.summary.entries),
    "tree_capacity": ("Entries that the CF-tree has room for.", lambda s: s.summary.capacity),
    "tree_bytes": ("Memory set aside for the CF-tree.", lambda s: s.summary.bytes),
    "tree_radius": ("The CF-tree's radius, in level steps.", lambda s: s.summary.radius),
    "model_version": ("The model in use; 0 before the first.", lambda s: s.model),
    "model_segments": ("Segments in the model in use.", lambda s: s.segments),
    "model_cost": ("The model's cost on a sample of today's users.", lambda s: s.cost),
    "model_drift_ratio": ("That cost over the cost when published, less 1.", lambda s: s.drift),
    "model_churn_ratio": (
        "Users that the last refinement moved.",
        lambda s: s.churn,
    ),
    "model_timestamp_seconds": ("When the model was published.", lambda s: s.model_ms / 1000),
    "refinement_timestamp_seconds": ("When it was last checked.", lambda s: s.refined_ms / 1000),
    "refinement_interval_seconds": ("`model.refine_every`.", lambda s: s.refine_every_s),
    "audiences": ("Audiences that are defined.", lambda s: s.audiences),
    "audiences_broken": (
        "Those that name a segment or a topic that is gone.",
        lambda s: len(s.audience_problems),
    ),
    "state_bytes": ("The size of the state's files.", lambda s: s.state_bytes),
    "disk_free_bytes": ("Free space where the state is.", lambda s: s.disk_free_bytes),
}


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.records = self._counter("records", "Records, by outcome.", outcome=OUTCOMES)
        reasons = [skip.name.lower() for skip in Skip]
        self.skipped = self._counter("skipped", "Sound input not counted, by why.", reason=reasons)
        self.published = self._counter("memberships_published", "Sent to Kafka, or withdrawn.")
        self.rebuilds = self._counter("tree_rebuilds", "Times the full CF-tree made room.")
        self.renewals = self._counter("tree_renewals", "Times it was made anew from the store.")
        self.refinements = self._counter("refinements", "Refinements, by end.", verdict=VERDICTS)
        self.faults = self._counter("faults", "Failures that were retried.", part=_PARTS)
        self._responses = self._counter("http_responses", "HTTP answers, by class.", code=_CODES)
        self.refinement_seconds = Histogram(
            "cordstream_refinement_duration_seconds",
            "Time spent computing a refinement.",
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
            registry=self._registry,
        )
        self._lock = threading.Lock()
        self._lookups, self._lookup_seconds = [0] * (len(LOOKUP_BUCKETS_S) + 1), 0.0

    def _counter(self, name: str, text: str, **labels: Sequence[str]) -> Counter:
        counter = Counter(f"cordstream_{name}", text, list(labels), registry=self._registry)
        for value in next(iter(labels.values()), ()):  # so that each series starts at zero
            counter.labels(value)
        return counter

    def totals(self) -> dict[str, int]:
        """Records so far, by outcome."""
        samples = [sample for family in self.records.collect() for sample in family.samples]
        return {sample.labels["outcome"]: int(sample.value) for sample in samples}

    def add_http(self, lookups: Sequence[int], seconds: float, codes: Mapping[str, int]) -> None:
        """What one HTTP process has counted since it last reported."""
        with self._lock:
            self._lookups = [a + b for a, b in zip(self._lookups, lookups, strict=True)]
            self._lookup_seconds += seconds
        for code, count in codes.items():
            self._responses.labels(code).inc(count)

    def render(self, status: Status) -> bytes:
        return generate_latest(_Families([*self._registry.collect(), *self._of(status)]))

    def _of(self, status: Status) -> Iterator[Metric]:
        for name, (text, read) in _GAUGES.items():
            yield GaugeMetricFamily(f"cordstream_{name}", text, read(status))
        for name, text, rows in (
            ("lag", "Records not yet read, those behind an open transaction included.", status.lag),
            ("offset", "The next offset to read.", status.offsets),
        ):
            family = GaugeMetricFamily(
                f"cordstream_consumer_{name}", text, labels=["topic", "partition"]
            )
            for topic, partition, value in rows:
                family.add_metric([topic, str(partition)], value)
            yield family
        with self._lock:
            bounds = [*map(str, LOOKUP_BUCKETS_S), "+Inf"]
            buckets: Any = list(zip(bounds, accumulate(self._lookups), strict=True))
            yield HistogramMetricFamily(
                "cordstream_lookup_duration_seconds",
                "Time to answer a lookup request, over all HTTP processes.",
                buckets,
                self._lookup_seconds,
            )


_PARTS = ("registry", "kafka", "disk", "http")
_CODES = ("2xx", "4xx", "5xx")


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families
