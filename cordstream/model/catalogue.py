"""All that is decided for the whole audience: the checkpoint, the names and the history."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Change, Model
from cordstream.model.refinement import Refined, next_version
from cordstream.model.segment_ids import remember
from cordstream.schema.audiences import Audience
from cordstream.schema.errors import RequestError
from cordstream.schema.names import checked_name
from cordstream.schema.topics import Schema

KEPT_MODELS = 20
_USERS_PER_SEEDED_SEGMENT = 1000
_KEPT_EVENTS, _KEPT_SIZES = 2000, 120


class Event(msgspec.Struct, frozen=True):
    """A step of lineage, with the model that took it."""

    model: int
    at_ms: int
    kind: str
    segment: int
    other: int | None
    name: str


class Sizes(msgspec.Struct, frozen=True):
    at_ms: int
    users: dict[int, int]


class Catalogue(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    serial: int = 0  # rises with each decision
    version: int = 0  # of the model in use
    schema: Schema | None = None  # that the checkpoint is over
    checkpoint: Checkpoint = msgspec.field(default_factory=Checkpoint)
    awaited_users: int = 0  # a seeded model is not refined on fewer, except on request
    verdict: str = ""  # of the latest refinement
    names: dict[int, str] = {}  # an operator's, by segment
    lineage: list[Event] = []
    sizes: list[Sizes] = []
    audiences: dict[str, Audience] = {}  # by id

    def name(self, model: Model, segment: int) -> str:
        return self.names.get(segment) or model.names[model.ids.index(segment)]


class Decision(NamedTuple):
    catalogue: Catalogue
    model: Model | None = None  # a new one


def refined(
    catalogue: Catalogue, last: Model | None, result: Refined, users: dict[int, int]
) -> Decision:
    """Record a refinement. `users` are the counts under the last model.

    A new model's estimates are not recorded, since beside counts they would look like a trend.
    """
    model = result.model
    counted = [Sizes(result.checkpoint.refined_ms, users)] if last and users else []
    sizes = [*catalogue.sizes, *counted][-_KEPT_SIZES:]
    after = replace(
        catalogue,
        checkpoint=result.checkpoint,
        verdict=result.verdict,
        sizes=sizes,
        awaited_users=0,
    )
    return _adopt(after, last, model) if model else Decision(after)


def picked(catalogue: Catalogue, last: Model, previewed: Refined, now_ms: int) -> Decision:
    """Publish a preview of picked cells, which may be older than the last refinement."""
    now, then = catalogue.checkpoint, previewed.checkpoint
    assert previewed.model
    model = replace(previewed.model, version=next_version(now, last), created_ms=now_ms)
    checkpoint = replace(
        now,
        control="picked",
        shelved=last.centroids if last.picks is None else now.shelved,
        known=remember(remember(now.known, last), model),
        baseline=then.baseline,
        next_id=then.next_id,
        cost=then.cost,
        churn=then.churn,
    )
    return _adopt(replace(catalogue, checkpoint=checkpoint, verdict="published"), last, model)


def renamed(catalogue: Catalogue, model: Model, segment: int, name: str | None) -> Decision:
    """None gives the automatic name back."""
    if segment not in model.ids:
        raise RequestError(404, f"model {model.version} has no segment {segment}")
    names = {other: kept for other, kept in catalogue.names.items() if other != segment}
    if name is not None:
        names[segment] = checked_name(name)
    return Decision(replace(catalogue, names=names))


def pinned(catalogue: Catalogue, last: Model, wanted: Model, now_ms: int) -> Decision:
    """Hold on to a model. An older one returns under a new version, so versions only rise."""
    checkpoint = replace(catalogue.checkpoint, control="pinned")
    if wanted.version == last.version:
        return Decision(replace(catalogue, checkpoint=checkpoint))
    changes = [Change("return", segment) for segment in wanted.ids if segment not in last.ids]
    changes += [Change("retirement", segment) for segment in last.ids if segment not in wanted.ids]
    version = next_version(checkpoint, last)
    model = replace(wanted, version=version, created_ms=now_ms, changes=changes)
    checkpoint = replace(checkpoint, known=remember(remember(checkpoint.known, last), model))
    return _adopt(replace(catalogue, checkpoint=checkpoint), last, model)


def unpinned(catalogue: Catalogue) -> Decision:
    checkpoint = replace(catalogue.checkpoint, control="automatic", baseline=None, cold_cost=0)
    return Decision(replace(catalogue, checkpoint=checkpoint))


def seeded(model: Model, checkpoint: Checkpoint) -> Decision:
    """The catalogue of a state whose first model was fitted elsewhere."""
    births = replace(model, changes=[Change("birth", segment) for segment in model.ids])
    awaited = min(sum(model.users), _USERS_PER_SEEDED_SEGMENT * len(model.ids))
    checkpoint = replace(checkpoint, segments=None)
    first = Catalogue(serial=1, checkpoint=checkpoint, verdict="published", awaited_users=awaited)
    return _adopt(first, None, births)


def succeeding(restored: Catalogue, replaced: Catalogue) -> Catalogue:
    """A backup's catalogue, with what it must know of the ids and versions given out since."""
    old, new = restored.checkpoint, replaced.checkpoint
    held = {segment.id for segment in old.known}
    later = [s for s in new.known if s.id not in held and replaced.schema == restored.schema]
    checkpoint = replace(
        old,
        next_id=max(old.next_id, new.next_id),
        used_version=max(old.used_version, new.used_version, replaced.version),
        known=later + old.known,
    )
    return replace(restored, checkpoint=checkpoint, names=replaced.names | restored.names)


def skipping_ahead(restored: Catalogue, now_ms: int) -> Catalogue:
    """For when nothing says which ids and versions were given out since the backup.

    Both skip 1,000, and one more for each second since, which no daemon could have used up.
    """
    old = restored.checkpoint
    skip = 1000 + (max(now_ms - old.refined_ms, 0) // 1000 if old.refined_ms else 0)
    used_version = max(old.used_version, restored.version) + skip
    return replace(
        restored, checkpoint=replace(old, next_id=old.next_id + skip, used_version=used_version)
    )


def _adopt(catalogue: Catalogue, last: Model | None, model: Model) -> Decision:
    events = []
    for change in model.changes:
        owner = model if change.segment in model.ids or last is None else last
        name = catalogue.name(owner, change.segment)
        events.append(
            Event(model.version, model.created_ms, change.kind, change.segment, change.other, name)
        )
    lineage = [*catalogue.lineage, *events][-_KEPT_EVENTS:]
    return Decision(
        replace(catalogue, version=model.version, schema=model.schema, lineage=lineage), model
    )
