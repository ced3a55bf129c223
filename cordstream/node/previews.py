"""What the leader remembers so that an analyst gets what they saw: recent maps, and previews."""

import secrets
from typing import NamedTuple

from cordstream.compiled import Array
from cordstream.model.catalogue import Catalogue, Decision, picked
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Model
from cordstream.model.refinement import Refined
from cordstream.schema.errors import RequestError
from cordstream.schema.topics import Schema

_MAP_BYTES, _MOST_MAPS, _MOST_PREVIEWS = 16 * 2**20, 256, 4


class _Basis(NamedTuple):
    """What a preview's ids and lineage depend on."""

    schema: Schema
    ids: list[int]
    next_id: int


class Previews:
    def __init__(self) -> None:
        self._maps: dict[int, tuple[Schema | None, Array]] = {}  # by edition, the oldest first
        self._previews: dict[str, tuple[_Basis, Refined]] = {}

    def keep_map(self, catalogue: Catalogue) -> None:
        """Call this before the map may be redrawn."""
        neurons = catalogue.checkpoint.neurons
        self._maps[catalogue.checkpoint.edition()] = catalogue.schema, neurons
        most = min(_MAP_BYTES // max(neurons.nbytes, 1) + 1, _MOST_MAPS)
        self._maps = dict([*self._maps.items()][-most:])

    def neurons(self, catalogue: Catalogue, cells: list[int], edition: int | None = None) -> Array:
        schema, neurons = catalogue.schema, catalogue.checkpoint.neurons
        if edition not in (None, catalogue.checkpoint.edition()):
            schema, neurons = self._maps.get(edition or 0, (None, neurons))
        if schema != catalogue.schema:
            raise RequestError(409, "the map has been redrawn since; pick again")
        if not len(neurons):
            raise RequestError(409, "there is no map yet")
        if max(cells) >= len(neurons):
            raise RequestError(422, f"the map has the cells 0 to {len(neurons) - 1}")
        return neurons[sorted(set(cells))]

    def keep(self, checkpoint: Checkpoint, last: Model, refined: Refined) -> str:
        self._previews[name := secrets.token_hex(8)] = _basis(checkpoint, last), refined
        self._previews = dict([*self._previews.items()][-_MOST_PREVIEWS:])
        return name

    def decision(self, name: str, catalogue: Catalogue, last: Model, now_ms: int) -> Decision:
        basis, refined = self._previews.pop(name, (None, None))
        if refined is None or basis != _basis(catalogue.checkpoint, last):
            raise RequestError(409, "that preview is out of date; preview again")
        return picked(catalogue, last, refined, now_ms)


def _basis(checkpoint: Checkpoint, last: Model) -> _Basis:
    return _Basis(last.schema, last.ids, checkpoint.next_id)
