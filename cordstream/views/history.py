"""The kept models, the lineage of segments, and their sizes over time."""

from msgspec import Struct

from cordstream.model.catalogue import Event, Sizes
from cordstream.model.checkpoint import Control
from cordstream.store.reader import Reader


class KeptModel(Struct):
    model: int
    created_ms: int
    cost: float
    segments: int


class History(Struct):
    model: int
    control: Control
    models: list[KeptModel]
    lineage: list[Event]
    sizes: list[Sizes]


def describe_history(state: Reader) -> History:
    with state.reading():
        catalogue = state.catalogue
        rows = state.connection.execute(
            "SELECT version, created_ms, cost, count(*) FROM models JOIN segments"
            " ON model = version GROUP BY version ORDER BY version DESC"
        ).fetchall()
    models, control = [KeptModel(*row) for row in rows], catalogue.checkpoint.control
    return History(catalogue.version, control, models, catalogue.lineage, catalogue.sizes)
