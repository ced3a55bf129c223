"""The role of a daemon without Kafka. It holds every user, and is its own leader."""

from collections.abc import Callable

from cordstream.commands.definitions import Command
from cordstream.node.crediting import credit
from cordstream.node.jobs import Job
from cordstream.node.pipeline import Step
from cordstream.node.role import Execute, Input, Leadership, Polled, RoleContext, Standing
from cordstream.node.seeds import find_own_seeds
from cordstream.schema.errors import InputError
from cordstream.schema.events import Events
from cordstream.schema.outcomes import Outcomes
from cordstream.store.reshaping import reshape
from cordstream.transports.kafka.interface import KafkaError


class Standalone:
    standing = Standing("worker", "off", None, list)
    leads = True

    def __init__(self, context: RoleContext) -> None:
        self._pipeline, self._folding = context.pipeline, context.folding
        self.commit, store = context.pipeline.commit, context.pipeline.store
        if len(store.serving.served) < store.layout.homes:
            raise InputError(
                f"the state in {store.folder} holds only part of a Kafka group's users; "
                "run it with its [kafka] section"
            )

    def poll(self, timeout_s: float, execute: Execute) -> Polled:
        return Polled()

    def submit(self, batch: Input) -> Job:
        yield from ()
        pipeline, step = self._pipeline, Step()
        if isinstance(batch, Events):
            reshape(pipeline.store, pipeline.store.layout.counting())
            pipeline.count(step, batch)
        elif isinstance(batch, Outcomes):
            credit(pipeline, step, batch)
        else:
            pipeline.admit(step, pipeline.users_of(batch))
        self.commit(step)

    def on_leader(self, command: Command, run: Callable[[Leadership], Job]) -> Job:
        return run(self)

    def gather(self, forced: bool) -> Job:
        yield from self._folding.finished()
        return self._pipeline.snapshot()

    def find_seeds(self, identities: bytes) -> Job:
        return find_own_seeds(self._pipeline, identities)

    def fail(self, error: KafkaError) -> None:
        raise error  # nothing here talks to Kafka

    def close(self) -> None:
        pass
