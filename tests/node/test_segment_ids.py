"""An id means one audience, whatever comes, goes, is picked, rolled back or restored."""

from contextlib import closing

import numpy as np
import pytest

from cordstream.commands.definitions import (
    ApplyCells,
    PinModel,
    Refine,
    RenameSegment,
    Unpin,
)
from cordstream.schema.batch import ERASE
from cordstream.store.backups import backup, restore
from tests.support.daemons import schema_section
from tests.support.nodes import LocalNode

GROUPS, TOPICS = 6, 16


class Site:
    """Six audiences of two topics each, and floods of identical robots."""

    def __init__(self, folder, segments, seed, noise):
        (folder / "state").mkdir()
        self.local, self.backup = LocalNode(folder / "state"), folder / "backup.db"
        self.local.restart(schema=schema_section(TOPICS), model={"segments": segments})
        self.rng, self.noise, self.count = np.random.default_rng(seed), noise, 0
        self.users = {}  # id: (audience, levels)
        for group in range(GROUPS):
            self.arrive(group, 200)
        self.local.run(Refine())
        self.own = {group: self.segment_of(group) for group in range(GROUPS)}
        for group, segment in self.own.items():
            self.local.run(RenameSegment(segment, f"audience {group}"))
        self.models = {}  # by version
        self.back_up()

    def arrive(self, group, count):
        levels = np.zeros((count, TOPICS), np.uint8)
        if group < GROUPS:
            levels[:, 2 * group : 2 * group + 2] = self.rng.integers(4 - self.noise, 5, (count, 2))
        else:
            levels[:, [self.rng.integers(2 * GROUPS), *range(2 * GROUPS, TOPICS)]] = 4
        ids = range(self.count, self.count + count)
        self.count += count
        self.users |= {user: (group, row) for user, row in zip(ids, levels, strict=True)}
        self.local.put(ids, levels)

    def members(self, group):
        return [user for user, (own, _) in self.users.items() if own == group]

    def erase(self, users):
        self.local.put(users, np.zeros((len(users), TOPICS)), ERASE)
        self.users = {user: kept for user, kept in self.users.items() if user not in set(users)}

    def firsts(self):
        levels = np.array([row for _, row in self.users.values()])
        found = self.local.store.model.score(levels).rows["first"].tolist()
        return dict(zip(self.users, found, strict=True))

    def segment_of(self, group):
        firsts = self.firsts()
        [segment] = {firsts[user] for user in self.members(group)}
        return segment

    def flood(self):
        self.arrive(GROUPS, self.rng.choice([100, 600, 2000]))

    def end_floods(self):
        self.erase(self.members(GROUPS))

    def leave_or_return(self):
        if members := self.members(group := self.rng.integers(GROUPS - 2)):
            self.erase(members[: self.rng.choice([60, 200])])
        else:
            self.arrive(group, 200)

    def pick(self):
        fullest = np.argsort(-self.local.store.checkpoint.neuron_users)[:6]
        cells = self.rng.choice(fullest, self.rng.integers(2, 5), replace=False)
        self.local.run(ApplyCells(cells.tolist()))

    def roll_back(self):
        self.local.run(PinModel(int(self.rng.choice(self.local.store.versions()))))

    def unpin(self):
        self.local.run(Unpin())

    def back_up(self):
        backup(self.local.folder, self.backup)

    def restore(self):
        self.local.close()
        restore(self.local.folder, self.backup)
        self.local.restart()
        self.local.clock.seconds += 1
        self.local.put(self.users, np.array([row for _, row in self.users.values()]))

    def check_numbers(self):
        """No version stands for two models, and no id that is new has been seen before."""
        model = self.local.store.model
        if model.version not in self.models:
            seen = {segment for other in self.models.values() for segment in other.ids}
            if model.changes != getattr(self.models.get(max(self.models, default=0)), "changes", 0):
                assert not seen & {c.segment for c in model.changes if c.kind in ("birth", "split")}
            merged = {(c.segment, c.other) for c in model.changes if c.kind == "merge"}
            assert not merged & {(c.other, c.segment) for c in model.changes if c.kind == "split"}
        assert np.array_equal(
            self.models.setdefault(model.version, model).centroids, model.centroids
        )

    def check_everyone_is_home(self):
        model, catalogue = self.local.store.model, self.local.store.catalogue
        assert {group: self.segment_of(group) for group in self.own} == self.own
        for group, segment in self.own.items():
            assert catalogue.name(model, segment) == f"audience {group}"


@pytest.fixture
def sites(tmp_path):
    def make(segments, seed=0, noise=0):
        made.append(Site(tmp_path, segments, seed, noise))
        return made[0]

    made = []
    yield make
    made[0].local.close()


@pytest.mark.parametrize("segments", [6, "auto"])
def test_floods_of_robots_give_no_id_away(sites, segments):
    site = sites(segments)
    for _ in range(6):
        site.arrive(GROUPS, 600)
        site.local.run(Refine())
        assert site.segment_of(GROUPS) not in site.own.values()
        site.end_floods()
        site.local.run(Refine())
        site.check_everyone_is_home()


@pytest.mark.parametrize("seed", range(12))
def test_ids_keep_their_users_and_return_with_them(sites, seed):
    site = sites(["auto", 6][seed % 2], seed, noise=seed % 3 // 2)
    events = [site.flood, site.end_floods, site.leave_or_return, site.pick, site.unpin]
    jumps = [site.roll_back, site.back_up, site.restore]  # to a model that the operator chose
    for event in site.rng.choice(2 * events + jumps, 20):
        site.check_numbers()
        before = site.firsts()
        event()
        before = site.firsts() if event in jumps else before
        site.check_numbers()
        site.local.run(Refine())
        after = site.firsts()
        for segment in set(before.values()) & set(site.local.store.model.ids):
            # Robots who arrived since the segment was made are not its audience.
            stayed = [
                after[user] == segment
                for user, (group, _) in site.users.items()
                if before.get(user) == segment and site.own.get(group) == segment
            ]
            assert not stayed or np.mean(stayed) > 0.5 or event == site.pick

    site.end_floods()
    for group in range(GROUPS):
        if missing := 200 - len(site.members(group)):
            site.arrive(group, missing)
    site.unpin()
    site.local.run(Refine())
    site.check_everyone_is_home()


@pytest.mark.parametrize("disk", ["kept", "lost"])
def test_a_restore_gives_no_id_or_version_twice(sites, tmp_path, disk):
    site = sites("auto")
    site.flood()
    site.local.run(Refine())
    robots, version = site.segment_of(GROUPS), site.local.store.model.version
    site.local.close()
    folder = site.local.folder if disk == "kept" else tmp_path / "new"
    restore(folder, site.backup)
    with closing(LocalNode(folder, schema=schema_section(TOPICS))) as restored:
        others = np.zeros((300, TOPICS))
        others[:, :12:2] = 3
        restored.put(range(10_000, 10_300), others)
        assert restored.run(Refine())["model"] > version
        assert restored.store.model.ids[-1] > robots
