"""Which audiences users are in. Every node works this out in the same way, from the records."""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cordstream.algorithms.lookalike import ScoreTables
from cordstream.audiences import program
from cordstream.compiled import Array, kernel
from cordstream.model.model import Model
from cordstream.records.record import last_seen
from cordstream.schema.audiences import Audience
from cordstream.schema.memberships import AudienceLists, targeted
from cordstream.schema.topics import Schema


class Scored(NamedTuple):
    """Some users' records, and their memberships as of some time."""

    records: Array
    rows: Array  # MEMBERSHIP
    now_ms: int

    def take(self, chosen: Array) -> Scored:
        return Scored(self.records.take(chosen), self.rows.take(chosen), self.now_ms)


class Matcher:
    """Good for one model and one set of audiences."""

    def __init__(
        self,
        audiences: Mapping[str, Audience],
        schema: Schema,
        model: Model | None,
        min_weight: float,
    ) -> None:
        self.ids = np.array([*audiences], object)
        self._model, self._min_weight, listed = model, min_weight, list(audiences.values())
        rules = {row: one.rule for row, one in enumerate(listed) if one.rule}
        self._program = program.Program(rules, schema, model.ids if model else [])
        tables = {row: one.table for row, one in enumerate(listed) if one.table}
        self._table_rows = np.array([*tables], int)
        self._tables = ScoreTables.of([*tables.values()], schema)
        self._served = np.array([row for row, one in enumerate(listed) if one.served], np.int16)
        self._stamps = np.array([zlib.crc32(one.encode()) for one in self.ids], np.uint32)
        self._stamps *= self._stamps | 1  # so that no sums of similar ids are equal
        self.problems = {self.ids[row]: why for row, why in self._program.problems.items()}
        for row, table in tables.items():
            if lost := (*table.removed, *(table.scores.keys() - {*schema.names})):
                self.problems[self.ids[row]] = f"the topic {lost[0]!r} has been removed"
        needed = np.array([*self._program.columns], int)
        self._topic_places, self._topics = np.flatnonzero(needed >= 0), needed[needed >= 0]
        self._others = {int(needed[at]): int(at) for at in np.flatnonzero(needed < 0)}

    @property
    def shortest_age_s(self) -> float | None:
        """Of the rules on recency. With any, users come and go as time passes."""
        return min(self._program.ages_s, default=None)

    def members(self, users: Scored) -> Array:
        """uint8 [audience, user], whether served or not."""
        records = users.records
        columns = np.empty((len(self._program.columns), len(records)), np.int16)
        columns[self._topic_places] = records["levels"].T[self._topics]
        for column, values in self._other_columns(users):
            if column in self._others:
                columns[self._others[column]] = values
        self._program.run(columns, members := np.zeros((len(self.ids), len(records)), np.uint8))
        if len(self._table_rows):
            members[self._table_rows] = self._tables.members(records["levels"], records["check"])
        return members

    def lists(self, users: Scored) -> AudienceLists:
        """Of the served ones."""
        members, ends = self.members(users), np.zeros(len(users.records) + 1, np.int64)
        which = np.empty(np.count_nonzero(members) + 1, np.int16)
        _list(members, self._served, which, ends)
        return AudienceLists(self.ids, which[: ends[-1]], ends)

    def stamps(self, users: Scored) -> Array:
        """For each user a hash of their list, by which a change is noticed. Never 0."""
        stamps = np.zeros(len(users.records), np.uint32)
        _stamp(self.members(users), self._served, self._stamps, stamps)
        return np.maximum(stamps, 1)

    def _other_columns(self, users: Scored) -> Iterator[tuple[int, Array | int]]:
        """Those that are no topic. The costly ones are left out unless a rule needs them."""
        model, (records, rows, now_ms) = self._model, users
        yield program.CORE, rows["core"]
        if program.AGE in self._others:
            ages_s = (now_ms - last_seen(records)) / 1000
            yield program.AGE, np.searchsorted(self._program.ages_s, ages_s)
        if program.TIER in self._others:
            levels = np.ascontiguousarray(records["levels"])
            tiers = model and model.tiers_of(levels, records["scaled_from"])
            yield program.TIER, tiers.which[:, 0] + 1 if tiers else 0
        if model and program.FIRST in self._others:
            places = model.places(targeted(rows, self._min_weight))
            yield from ((program.FIRST, places[:, 0]), (program.SECOND, places[:, 1]))


@kernel
def _list(members: Array, served: Array, which: Array, ends: Array) -> None:
    at = 0
    for user in range(members.shape[1]):
        for row in served:
            which[at] = row
            at += members[row, user]
        ends[user + 1] = at


@kernel
def _stamp(members: Array, served: Array, weights: Array, stamps: Array) -> None:
    for row in served:
        own, weight = members[row], weights[row]
        for user in range(len(stamps)):
            stamps[user] += weight * np.uint32(own[user])
