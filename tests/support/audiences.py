"""An audience that changes, refined as the daemon would, with no I/O."""

import numpy as np

from cordstream.algorithms.cf_tree import Tree
from cordstream.algorithms.geometry import Geometry
from cordstream.model.catalogue import Catalogue, unpinned
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Model
from cordstream.model.refinement import Refinement
from cordstream.model.settings import ModelSettings
from cordstream.model.snapshot import Sample, Snapshot
from cordstream.store import codec
from tests.support.data import schema_of


class Audience:
    def __init__(self, levels, **settings):
        self.settings = ModelSettings(**{"min_segment_users": 50} | settings)
        self.tree = Tree(Geometry(schema_of(levels.shape[1])), max_bytes=16 * 2**20)
        self.levels, self.handles = levels.copy(), self.tree.absorb(levels)
        self.checkpoint, self.model = Checkpoint(), None

    def add(self, levels):
        self.levels = np.vstack([self.levels, levels])
        self.handles = np.r_[self.handles, self.tree.absorb(levels)]

    def remove(self, going):
        self.tree.retract(self.levels[going], self.handles[going])
        self.levels, self.handles = self.levels[~going], self.handles[~going]

    def refine(self, **options):
        sample = self.levels[:: max(1, len(self.levels) // 20_000)].copy()
        snapshot = Snapshot(self.tree.points(), Sample(sample))
        outcome = Refinement(
            snapshot, self.settings, self.checkpoint, self.model, 0, **options
        ).run()
        self.checkpoint, self.model = outcome.checkpoint, outcome.model or self.model
        return outcome

    def replace_all(self, levels):
        self.remove(np.ones(len(self.levels), bool))
        self.add(levels)

    def unpin(self):
        self.checkpoint = unpinned(Catalogue(checkpoint=self.checkpoint)).catalogue.checkpoint

    def moved_by_refining(self):
        before = self.firsts()
        self.refine()
        return np.mean(self.firsts() != before)

    def restart(self):
        self.checkpoint = codec.loads(codec.dumps(self.checkpoint), Checkpoint)
        self.model = codec.loads(codec.dumps(self.model), Model)
        dump, self.tree = self.tree.dump(), Tree(self.tree.geometry, self.tree.capacity)
        self.tree.load(dump)

    def firsts(self, levels=None):
        return self.model.score(self.levels if levels is None else levels).rows["first"].astype(int)
