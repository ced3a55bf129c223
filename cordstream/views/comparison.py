"""What would change if another model replaced the one in use."""

from msgspec.structs import asdict, replace

from cordstream.model.building import estimate_census
from cordstream.model.draft import Draft
from cordstream.model.model import Model
from cordstream.model.refinement import moved_share
from cordstream.model.snapshot import Snapshot
from cordstream.schema.errors import RequestError
from cordstream.schema.segments import Comparison
from cordstream.store.reader import Reader
from cordstream.views.segments import describe_model


def compare(state: Reader, snapshot: Snapshot, last: Model, other: Model) -> Comparison:
    """Both costs are in the distances of the model in use, so that they can be compared."""
    if not snapshot.points.users:
        raise RequestError(409, "there are no users")
    points = snapshot.sampled().under(last.geometry)
    theirs = Draft(points.under(other.geometry), other.centroids)
    moved = moved_share(points, last, other)
    census = estimate_census(theirs, other.ids)
    today = replace(
        describe_model(other, state.catalogue, state.serving.min_weight, census),
        cost=round(points.cost(theirs.labels), 4),
        estimated=len(snapshot.sample.levels) < round(points.users),
    )
    return Comparison(
        **asdict(today),
        against=last.version,
        cost_in_use=round(points.cost_of(last.centroids), 4),
        moved_share=round(moved, 4),
        moved_users=round(moved * points.users),
        added=[segment for segment in other.ids if segment not in last.ids],
        removed=[segment for segment in last.ids if segment not in other.ids],
    )
