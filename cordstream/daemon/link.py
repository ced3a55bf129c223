"""How a node meets the world. This base is the whole of it for a daemon without Kafka."""

from collections.abc import Callable
from typing import Any, Literal

from cordstream.daemon.housekeeper import Housekeeper, Job
from cordstream.daemon.pipeline import Pipeline
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError

Lag = list[tuple[str, int, int]]


class Link:
    role: Literal["worker", "replica"] = "worker"
    kafka: Literal["off", "up", "down"] = "off"
    waiting_for: str | None = None  # why it is not ready
    behind = False  # whether the last poll left input unread

    def __init__(self, pipeline: Pipeline, housekeeper: Housekeeper) -> None:
        self.pipeline, self.housekeeper, self.store = pipeline, housekeeper, pipeline.store
        self.spawn: Callable[[Job], object] = list  # the node replaces these two
        self.govern: Callable[[str, dict[str, Any]], Job]

    @property
    def leads(self) -> bool:
        """Whether this node refines and decides for everyone."""
        return True

    @property
    def publishes(self) -> bool:
        """Whether it may change its users now."""
        return True

    def start(self) -> None:
        if len(self.store.facts.served) < self.store.layout.homes:
            raise InputError(
                f"the state in {self.store.folder} holds only part of a Kafka group's users; "
                "run it with its [kafka] section"
            )

    def poll(self, timeout_s: float) -> bool | None:
        """Take in what has arrived, and say if anything had. None: there is nothing to wait on."""
        return None

    def submit(self, batch: ProfileBatch) -> Job:
        """Make a batch from HTTP durable."""
        yield from ()
        self.pipeline.ingest(batch)

    def gather(self, forced: bool) -> Job:
        """A snapshot of everyone. If `forced`, it includes all that has been accepted so far."""
        yield from self.housekeeper.folded()
        return self.pipeline.snapshot()

    def ask_leader(self, action: str, arguments: dict[str, Any]) -> Job:
        return self.govern(action, arguments)

    def lag_probe(self) -> Callable[[], Lag]:
        """A function, safe on any thread, for the lag behind what has been committed by now."""
        return list

    def fail(self, error: Exception) -> None:
        """Drop the connections after a failure; a later poll makes new ones."""

    def close(self) -> None:
        pass
