"""Every command that a daemon takes, each with the HTTP route that sends it.

A command's tag is its class's name. Where a route has an `{id}`, that is the command's first field,
and the request's body holds the others. The docstring describes the route in the manual.
"""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from msgspec import Meta, Struct

from cordstream.schema.audiences import AudienceView, Brief, Estimate
from cordstream.schema.limits import MAX_MAP_SIDE, MAX_NAME_CHARS, MAX_SEGMENTS
from cordstream.schema.segments import Comparison
from cordstream.schema.status import Health, Status

Right = Literal["open", "read", "write", "admin"]
Cells = Annotated[
    list[Annotated[int, Meta(ge=0, lt=MAX_MAP_SIDE**2)]],
    Meta(min_length=1, max_length=MAX_SEGMENTS),
]


class Version(Struct):
    model: int


class Named(Struct):
    id: int
    name: str


class Refusal(Struct):
    index: int
    error: str


class Receipt(Struct):
    accepted: int
    rejected: list[Refusal]


class Http(NamedTuple):
    line: str
    right: Right


class Command(Struct, tag=True, forbid_unknown_fields=True):
    answer: ClassVar[Any] = None  # the type of its answer
    http: ClassVar[Http | None] = None  # None if it has no route, or a handwritten one


class Query(Command):
    """Answered at once, on the caller's thread, however busy the node's loop is."""


class Write(Command):
    """Decoded on the caller's thread into a batch, which the loop then makes durable."""


class NodeCommand(Command):
    """Run on the loop of the node that was asked."""


class LeaderCommand(Command):
    """Run on the leader's loop, one at a time, whichever node was asked."""

    waits_its_turn: ClassVar[bool] = True  # if false, it may run during a refinement


class GetStatus(Query):
    """This node's users, model, backlog and summary."""

    answer, http = Status, Http("GET /v1/status", "read")


class GetHealth(Query):
    """The last quarter of an hour, the latest rejected messages, and what was skipped."""

    answer, http = Health, Http("GET /v1/health", "read")


class CheckLoop(Query):
    """Says so if the node's loop has stopped turning. It asks nothing of Kafka."""

    answer = str | None


class RenderMetrics(Query):
    answer = bytes


class CountRefusal(Query):
    """A whole request's input was refused."""

    route: str
    reason: str


class CountHttp(Query):
    """What one HTTP process has answered since it last said."""

    lookups: list[int]
    seconds: float
    codes: dict[str, int]


class Ingest(Write):
    answer = Receipt
    body: bytes
    media_type: str


class IngestEvents(Write):
    answer = Receipt
    body: bytes
    media_type: str


class IngestOutcomes(Write):
    answer = Receipt
    body: bytes
    media_type: str


class DeleteCampaign(Write):
    """Forget a campaign's totals."""

    http = Http("DELETE /v1/campaigns/{id}", "admin")
    id: str


class EraseUser(Write):
    """Erase a user. A later profile brings them back."""

    http = Http("DELETE /v1/users/{id}", "write")
    user: str


class SuppressUser(Write):
    """Erase a user, and ignore their later profiles."""

    http = Http("PUT /v1/suppressions/{id}", "write")
    user: str


class AllowUser(Write):
    """End a suppression."""

    http = Http("DELETE /v1/suppressions/{id}", "write")
    user: str


class ResumeExpiry(NodeCommand):
    """Declare this node's clock right, after a jump has paused expiry."""

    http = Http("POST /v1/expiry/resume", "admin")


class RefineOnTimer(LeaderCommand):
    """Refine over what has been absorbed so far, without waiting for queued input."""

    answer = Version


class Refine(LeaderCommand):
    """Refine over all that has been accepted. The version stays unless a change pays."""

    answer, http = Version, Http("POST /v1/refine", "admin")


class PreviewCells(LeaderCommand, omit_defaults=True):
    """The segments that these cells of the map's `edition` would grow into. Nothing changes."""

    answer, http = Comparison, Http("POST /v1/map/preview", "admin")
    cells: Cells
    edition: int | None = None  # None is the latest


class ApplyCells(LeaderCommand, omit_defaults=True):
    """Publish segments grown from these cells until unpinned; with a `preview`, exactly its own."""

    answer, http = Version, Http("POST /v1/map/apply", "admin")
    cells: Cells
    preview: str | None = None


class CompareModel(LeaderCommand):
    """A kept model's segments, and how many of today's users it would move."""

    answer, http = Comparison, Http("GET /v1/models/{id}/comparison", "admin")
    version: int


class PinModel(LeaderCommand):
    """Hold on to a model. Pinning an older one rolls back, under a new version."""

    answer, http = Version, Http("POST /v1/models/{id}/pin", "admin")
    version: int | None = None  # None is the model in use


class Unpin(LeaderCommand):
    """Let refinement, and the configured k, take over again."""

    answer, http = Version, Http("DELETE /v1/pin", "admin")


class RenameSegment(LeaderCommand):
    """Name a segment; null gives its automatic name back."""

    answer, http = Named, Http("PUT /v1/segments/{id}/name", "admin")
    segment: int
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS)] | None


class PutAudience(NodeCommand):
    answer = AudienceView
    id: str
    brief: Brief


class EstimateAudience(NodeCommand):
    answer = Estimate
    brief: Brief


class BuildAudience(LeaderCommand):
    """What those two become. Without an id, the audience is only estimated."""

    answer, waits_its_turn = Any, False
    id: str | None
    brief: Brief
    seeds: bytes  # identities
    given: int


class DeleteAudience(LeaderCommand):
    """Delete an audience. Its users leave it at once."""

    http, waits_its_turn = Http("DELETE /v1/audiences/{id}", "admin"), False
    id: str


COMMANDS = [command for kind in Command.__subclasses__() for command in kind.__subclasses__()]
