"""The CF-tree of a worker's users, kept in step with the store."""

import msgspec
import numpy as np

from cordstream.algorithms.cf_tree import Tree
from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.model.settings import SummarySettings
from cordstream.schema.topics import Schema
from cordstream.schema.units import Size


class SavedSummary(msgspec.Struct, kw_only=True, eq=False):
    capacity: int
    tree: dict[str, Array]  # with only the lowest byte of each count of a histogram
    large: Array  # [2, n]: the places and the values of the counts that need more
    shards: set[int]
    turnover: int

    def settings(self) -> SummarySettings:
        """Under which this summary loads as it is."""
        return SummarySettings(memory=Size(2**62), max_entries=self.capacity)


class Summary:
    """Holds the users of `shards`. Another shard's users join when it is next folded."""

    def __init__(
        self, schema: Schema, settings: SummarySettings, saved: SavedSummary | None = None
    ) -> None:
        self._geometry, self._settings = Geometry(schema), settings
        self._start(settings.expected_users)
        if saved and saved.capacity == self.tree.capacity:
            histograms = saved.tree["entry_histograms"].astype(np.uint32)
            np.put(histograms, *saved.large)
            self.tree.load(saved.tree | {"entry_histograms": histograms})
            self.shards, self._turnover = saved.shards, saved.turnover

    def _start(self, expected_users: float) -> None:
        limits = self._settings.max_entries, self._settings.memory
        self.tree = Tree(self._geometry, *limits, expected_users=expected_users)
        self.shards = set[int]()
        self._turnover = 0  # profiles retracted from this tree

    def renew(self) -> None:
        """Start again at radius 0. Every shard must then be folded."""
        users = self.tree.users
        del self.tree  # first, so that the cap holds
        self._start(max(users, self._settings.expected_users))

    @property
    def outgrown(self) -> bool:
        """Whether the radius was set by users who have since changed or left."""
        tree = self.tree
        if tree.radius == 0 or self._turnover < max(tree.users / 4, 1):
            return False
        return len(tree.live) < tree.capacity / 4 or self._turnover > 4 * tree.users or tree.worn

    def retract(self, records: Array) -> None:
        self.tree.retract(records["levels"], records["entry"])
        self._turnover += len(records)

    def absorb(self, records: Array) -> Array:
        return self.tree.absorb(records["levels"])

    def take_rebuilds(self) -> int:
        """How many there have been since the last call."""
        count, self.tree.radii = len(self.tree.radii), []
        return count

    def saved(self) -> SavedSummary:
        dump = self.tree.dump()
        counts = dump["entry_histograms"].astype(np.int32)  # whole numbers, and nearly all small
        places = np.flatnonzero(counts > 255)
        return SavedSummary(
            capacity=self.tree.capacity,
            tree=dump | {"entry_histograms": counts.astype(np.uint8)},
            large=np.stack([places, counts.take(places)]),
            shards=self.shards,
            turnover=self._turnover,
        )


def restore_tree(schema: Schema, saved: SavedSummary | None) -> Tree:
    return Summary(schema, saved.settings() if saved else SummarySettings(), saved).tree
