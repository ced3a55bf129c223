"""What a state knows of its own status. A running daemon adds the rest."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from cordstream.schema.status import Status, SummaryStatus
from cordstream.store.reader import Reader

if TYPE_CHECKING:
    from cordstream.algorithms.cf_tree import Tree


def describe_status(state: Reader, users: int, tree: Tree) -> Status:
    model, checkpoint = state.model, state.checkpoint
    status = Status(
        users=users,
        backlog=state.unfolded(),
        summary=SummaryStatus(
            users=round(tree.users),
            entries=int(np.count_nonzero(tree.entries.kinds)),
            capacity=tree.capacity,
            bytes=tree.nbytes,
            radius=tree.radius,
        ),
        audiences=len(state.catalogue.audiences),
        audience_problems=state.matcher.problems if state.matcher else {},
        homes=state.serving.served,
        expiry_paused=state.serving.expiry_paused,
        control=checkpoint.control,
        verdict=state.catalogue.verdict,
        refined_ms=checkpoint.refined_ms,
    )
    if model:
        return replace(
            status,
            model=model.version,
            model_ms=model.created_ms,
            segments=len(model.ids),
            cost=checkpoint.cost,
            churn=checkpoint.churn,
            drift=checkpoint.cost / model.cost - 1 if model.cost > 1e-9 else 0,
        )
    if users < (least := state.serving.least_users):
        return replace(
            status, waiting_for=f"users: the first model needs {least}, and there are {users}"
        )
    return replace(status, waiting_for="the first refinement")


def describe_stored_status(state: Reader) -> Status:
    """From what was last saved, for when no daemon can be asked."""
    with state.reading():
        return describe_status(state, state.folded_users(), state.tree())
