"""Verifying a state: SQLite's own check, then that pages, summary and census agree."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cordstream.algorithms.cf_tree import Tree
from cordstream.model.census import Census
from cordstream.model.summary import SavedSummary
from cordstream.records.record import is_removal
from cordstream.records.users import Users
from cordstream.schema.errors import CordstreamError
from cordstream.store.reader import Reader

_ROWS_AT_ONCE = 512


def problems(state: Reader) -> list[str]:
    """Empty for a sound state. It reads in one transaction, so a daemon may be running."""
    with state.reading():
        found = [row[0] for row in state.connection.execute("PRAGMA integrity_check(10)")]
        if found != ["ok"]:
            return [f"SQLite: {line}" for line in found]
        try:
            return list(dict.fromkeys(_problems(state)))
        except CordstreamError as error:
            return [str(error)]


def _problems(state: Reader) -> Iterator[str]:
    tree, saved = state.tree(), state.blob("summary", SavedSummary)
    absorbed, left = saved.shards if saved else set(), tree.entries.histograms.copy()
    counts, stored = tree.entries.counts.copy(), state.censuses()
    counted = defaultdict[int, Census](lambda: Census.empty(state.cells))
    if state.catalogue.version not in (0, *state.versions()):
        yield f"model {state.catalogue.version} is missing"
    for version in state.versions():
        state.stored_model(version)
    journal, unfolded = state.connection.execute("SELECT records, ids FROM journal"), 0
    while rows := journal.fetchmany(_ROWS_AT_ONCE):
        unfolded += len(users := state.unpack(state.packed(rows)))
        yield from _record_problems(state, users, tree)
    if unfolded != state.unfolded():
        yield "the count of unfolded records differs from the journal"
    for shard in range(state.addresses.shard_count):
        home = state.addresses.home(shard)
        for users in _pages(state, shard):
            yield from _record_problems(state, users, tree)
            profiles = users.profiles()
            counted[home].count(tree.geometry, profiles.records)
            if shard in absorbed:
                handles = profiles.records["entry"].clip(0, len(tree.entries.entry_of) - 1)
                entries = tree.entry_of(handles).clip(0, tree.capacity - 1)
                left -= tree.geometry.histograms(profiles.levels, entries, tree.capacity)
                counts -= np.bincount(entries, minlength=tree.capacity)
    if wrong := np.count_nonzero(left.any(axis=1) | (counts != 0)):
        yield f"{wrong} entries of the summary differ from the sum of their users"
    agree = state.folded_users() == sum(census.total for census in counted.values())
    if not agree or not all(census.equals(counted[home]) for home, census in stored.items()):
        yield "the counts of users by segment differ from the stored users"


def _pages(state: Reader, shard: int) -> Iterator[Users]:
    span = [state.addresses.start(shard), state.addresses.start(shard + 1)]
    query = "SELECT address, records, ids FROM pages WHERE address >= ? AND address < ? ORDER BY 1"
    pages, last = state.connection.execute(query, span), -1
    while rows := pages.fetchmany(_ROWS_AT_ONCE):
        users = state.unpack(state.packed(row[1:] for row in rows))
        addresses = state.addresses.of(users.records)
        sizes = [len(state.packed([row[1:]])) for row in rows]
        starts = np.array([row[0] for row in rows])
        misplaced = np.searchsorted(starts, addresses, "right") - 1 != np.repeat(
            range(len(rows)), sizes
        )
        if misplaced.any() or starts[0] <= last or len(users.latest()) < len(users):
            raise CordstreamError("a user is on the wrong page, or on it twice")
        last = addresses.max(initial=last)
        yield users


def _record_problems(state: Reader, users: Users, tree: Tree) -> Iterator[str]:
    profiles = users.profiles()
    tree.geometry.checked(profiles.levels)
    if (state.layout.identities(profiles.ids) != profiles.identities).any():
        yield "an id does not match its record"
    if users.ids.sizes[is_removal(users.records)].any():
        yield "an erased user's id is stored"
