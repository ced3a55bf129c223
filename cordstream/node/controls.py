"""The parts of a node that a command's handler may use, on the loop's thread."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from cordstream.commands.definitions import Command, LeaderCommand
from cordstream.model.model import Model
from cordstream.node.jobs import Job
from cordstream.node.maintenance.schedule import Maintenance
from cordstream.node.pipeline import Pipeline
from cordstream.node.refiner import Refiner
from cordstream.node.role import Leadership, Role
from cordstream.profiles.pseudonyms import PSEUDONYM_CHARS
from cordstream.records.record import is_absent
from cordstream.schema.batch import ERASE, SUPPRESS, ProfileBatch
from cordstream.schema.errors import RequestError
from cordstream.store.writer import Writer


@dataclass
class Controls:
    pipeline: Pipeline
    role: Role
    maintenance: Maintenance
    refiner: Refiner
    executor: Executor
    deciding: bool = False  # whether a command is running here as the leader

    @property
    def store(self) -> Writer:
        return self.pipeline.store

    def on_leader(self, command: Command, run: Callable[[Leadership], Job]) -> Job:
        """Decisions for the whole audience are made one at a time."""
        waits = isinstance(command, LeaderCommand) and command.waits_its_turn
        return self.role.on_leader(command, partial(self._alone, run) if waits else run)

    def _alone(self, run: Callable[[Leadership], Job], leadership: Leadership) -> Job:
        while self.deciding:
            yield
        self.deciding = True
        try:
            return (yield from run(leadership))
        finally:
            self.deciding = False

    def refuse_blind_erasures(self, batch: ProfileBatch) -> None:
        """Without its key, a state of pseudonyms cannot tell whom a real id stands for."""
        events = self.pipeline.config.events
        if self.store.progress.pseudonyms and not (events and events.key):
            ids = batch.ids[
                np.isin(batch.kinds, (ERASE, SUPPRESS)) & (batch.ids.sizes != PSEUDONYM_CHARS)
            ]
            if is_absent(self.store.find(self.store.layout.identities(ids))).any():
                raise RequestError(
                    409, "this state's ids are hashed; put events.key back to erase a real one"
                )

    def model(self, version: int | None = None) -> Model:
        """A kept model, by default the one in use."""
        model = self.store.model if version is None else self.store.stored_model(version)
        if model:
            return model
        if version is None:
            raise RequestError(409, "there is no model yet")
        raise RequestError(404, f"model {version} is not kept; there are {self.store.versions()}")
