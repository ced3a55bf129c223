"""Telling the other workers this one's census and campaign totals, so that each knows the whole."""

from cordstream.cluster.connection import Connection
from cordstream.cluster.publisher import Publisher
from cordstream.node.pipeline import Pipeline
from cordstream.store import codec

_EVERY_S, _BYTES_PER_S = 1, 20_000  # a wide schema's census is large, and is sent less often


class CensusSharing:
    def __init__(
        self, pipeline: Pipeline, connection: Connection, publisher: Publisher, homes: list[int]
    ) -> None:
        self._store, self._clock = pipeline.store, pipeline.clock
        self._connection, self._publisher, self._homes = connection, publisher, homes
        self._shared: dict[str, bytes] = {}  # as last sent
        self._totals_revision = -1
        self._share_at = self._clock.steady()

    def share_if_due(self) -> None:
        if self._clock.steady() < self._share_at:
            return
        store, layout_name = self._store, self._connection.shared.layout_name
        values: dict[str, object] = {
            f"members/{h}": (layout_name, store.census_of(h)) for h in self._homes
        }
        if self._totals_revision != store.serving.totals_revision:
            values |= {f"totals/{home}": store.ledger.totals(home) for home in self._homes}
        now = {name: codec.dumps(value) for name, value in values.items()}
        changed = [name for name in now if now[name] != self._shared.get(name)]
        size = sum(len(now[name]) for name in changed)
        self._share_at = self._clock.steady() + max(_EVERY_S, size / _BYTES_PER_S)
        if changed:
            put = self._connection.control.put
            self._publisher.transact([put(name, values[name]) for name in changed], [])
        self._shared, self._totals_revision = self._shared | now, store.serving.totals_revision
