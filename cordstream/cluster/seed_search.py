"""Finding a lookalike's seeds at all the homes, through the control topic."""

import uuid

import msgspec

from cordstream.cluster.connection import Connection
from cordstream.node.jobs import Job, wait
from cordstream.node.pipeline import Pipeline
from cordstream.node.seeds import Seeds, find_own_seeds
from cordstream.schema.errors import RequestError

_WAIT_S = 60


class _Answer(msgspec.Struct):
    homes: int  # how many the worker has
    seeds: Seeds


class SeedSearch:
    """The leader asks under `seeds/ask/TICKET`, and the others answer under `seeds/TICKET/HOME`."""

    def __init__(self, pipeline: Pipeline, connection: Connection, homes: list[int]) -> None:
        self._pipeline, self._connection, self._homes = pipeline, connection, homes
        self._control, self._searches = connection.control, 0

    def find(self, identities: bytes) -> Job:
        control, ticket = self._control, uuid.uuid4().hex
        if not (others := self._pipeline.store.layout.homes - len(self._homes)):
            return (yield from find_own_seeds(self._pipeline, identities))
        answers: dict[str, _Answer] = {}

        def all_answered() -> bool:
            for name in control.names(f"seeds/{ticket}/"):
                if name not in answers and (answer := control.get(name, _Answer)):
                    answers[name] = answer
            return sum(answer.homes for answer in answers.values()) == others

        self._searches += 1
        try:
            self._connection.post(control.put(f"seeds/ask/{ticket}", identities))
            own = yield from find_own_seeds(self._pipeline, identities)
            yield from wait(self._pipeline.clock, all_answered, _WAIT_S)
        finally:
            self._searches -= 1
        if not all_answered():
            raise RequestError(503, "some workers did not look for the seeds in time")
        return Seeds.concatenate([own, *(answers[name].seeds for name in sorted(answers))])

    def answer(self, name: str) -> Job:
        if identities := self._control.get(name, bytes):
            seeds = yield from find_own_seeds(self._pipeline, identities)
            name = f"seeds/{name.removeprefix('seeds/ask/')}/{self._homes[0]}"
            self._connection.post(self._control.put(name, _Answer(len(self._homes), seeds)))

    def tidy(self) -> None:
        """For the leader. The answers hold profiles."""
        if not self._searches and (used := self._control.names("seeds/")):
            self._connection.post(*map(self._control.delete, used))
            self._control.forget(used)
