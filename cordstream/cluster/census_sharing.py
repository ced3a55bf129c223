"""Telling the other workers this one's census, so each knows the whole audience's."""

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
        self._shared: dict[int, bytes] = {}  # each home's census, as last sent
        self._share_at = self._clock.steady()

    def share_if_due(self) -> None:
        if self._clock.steady() < self._share_at:
            return
        now = {home: codec.dumps(self._store.census_of(home)) for home in self._homes}
        changed = [home for home in self._homes if now[home] != self._shared.get(home)]
        size = sum(len(now[home]) for home in changed)
        self._share_at = self._clock.steady() + max(_EVERY_S, size / _BYTES_PER_S)
        if changed:
            control, layout_name = self._connection.control, self._connection.shared.layout_name
            values = {f"members/{h}": (layout_name, self._store.census_of(h)) for h in changed}
            self._publisher.transact([control.put(*item) for item in values.items()], [])
            self._shared = now
