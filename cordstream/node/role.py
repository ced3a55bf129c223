"""A node's role is how it meets the world: standalone, as a worker, or as a replica."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from cordstream.commands.definitions import Command
from cordstream.node.jobs import Job, Jobs
from cordstream.node.maintenance.folding import Folding
from cordstream.node.monitor import Monitor
from cordstream.node.pipeline import Commit, Pipeline
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.events import Events
from cordstream.schema.outcomes import Outcomes
from cordstream.schema.status import KafkaState, Lag, RoleName
from cordstream.transports.kafka.interface import KafkaError, Offsets

Input = ProfileBatch | Events | Outcomes
Execute = Callable[[Command], Job]


class Polled(NamedTuple):
    waited: bool = False  # whether the role had a connection to wait on for input
    consumed: bool = False
    behind: bool = False  # whether it left input unread


class Standing(NamedTuple):
    """What a role adds to the status."""

    name: RoleName
    kafka: KafkaState
    waiting_for: str | None  # why it is not ready
    lag: Callable[[], Lag]  # safe to call on any thread
    positions: Offsets = {}  # noqa: RUF012 (it is never changed)
    republishing: bool = False  # whether it is checking the memberships topic against the state


class Leadership(Protocol):
    """What the one node that decides for the whole audience can do."""

    def gather(self, forced: bool) -> Job:
        """A snapshot of everyone. If `forced`, it includes all that has been accepted so far."""

    def find_seeds(self, identities: bytes) -> Job:
        """The `Seeds` among everyone."""

    @property
    def commit(self) -> Commit: ...


class Role(Protocol):
    @property
    def standing(self) -> Standing: ...

    @property
    def commit(self) -> Commit | None:
        """How to change this node's users. None while it may not."""

    @property
    def leads(self) -> bool: ...

    def poll(self, timeout_s: float, execute: Execute) -> Polled:
        """Take in what has arrived. Commands from other nodes are run through `execute`."""

    def submit(self, batch: Input) -> Job:
        """Make a batch from HTTP durable."""

    def on_leader(self, command: Command, run: Callable[[Leadership], Job]) -> Job:
        """Call `run` if this node leads, and otherwise pass the command to the one that does."""

    def fail(self, error: KafkaError) -> None:
        """Drop the connections after a failure. A later poll makes new ones."""

    def close(self) -> None: ...


class RoleContext(NamedTuple):
    """The parts of a node that a role is built on."""

    pipeline: Pipeline
    jobs: Jobs
    folding: Folding
    monitor: Monitor


RoleFactory = Callable[[RoleContext], Role]
