"""The campaigns' totals at each home, and hashes of the ids of the latest outcomes counted there.

A total belongs to a campaign and a *target*: everyone, a segment or an audience. What another
worker last said of its home `h` is kept under the home `-1 - h`.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.tally import Tally
from cordstream.store.database import insert, to_json

if TYPE_CHECKING:
    from cordstream.store.reader import Reader
    from cordstream.store.writer import Writer

EVERYONE, SEGMENT, AUDIENCE = "", "segment/", "audience/"
REMEMBERED_OUTCOMES = 4_000_000  # over all the homes
Total = tuple[str, str, int, int, int]
"""A campaign, a target, and its impressions, clicks and conversions."""


class LedgerChange(msgspec.Struct, array_like=True):
    """Applying one twice does no harm, since it holds new values rather than additions."""

    forgotten: list[str] = []  # campaigns, which are deleted first
    totals: list[Total] = []
    start: int = 0  # how many marks came before these
    marks: bytes = b""

    def pieces(self, most_bytes: int) -> Iterator[LedgerChange]:
        rows, size = max(most_bytes // 1000, 1), most_bytes // 16 * 8
        for at in range(0, len(self.totals) or len(self.forgotten[:1]), rows):
            yield LedgerChange([] if at else self.forgotten, self.totals[at : at + rows])
        for at in range(0, len(self.marks), size):
            yield LedgerChange(start=self.start + at // 8, marks=self.marks[at : at + size])


def read_totals(state: Reader, campaign: str | None = None) -> list[Total]:
    """Over all the homes: for each target of one campaign, or else for everyone in each."""
    if state.layout.version == 1:
        return []
    served = set(state.serving.served)
    homes = [home if home in served else -1 - home for home in range(state.layout.homes)]
    chosen = "target = ''" if campaign is None else "campaign = ?2"
    return state.connection.execute(
        "SELECT campaign, target, sum(impressions), sum(clicks), sum(conversions) FROM totals"
        f" WHERE {chosen} AND home IN (SELECT value FROM json_each(?1)) GROUP BY 1, 2",
        [to_json(homes), *([] if campaign is None else [campaign])],
    ).fetchall()


class Ledger:
    """Its changes must be made inside one of the writer's transactions."""

    def __init__(self, store: Writer) -> None:
        self._store, self._connection = store, store.connection
        self._campaigns: frozenset[str] | None = None
        self._seen: Tally | None = None  # made when it is first needed

    @property
    def campaigns(self) -> frozenset[str]:
        if self._campaigns is None:
            rows = self._connection.execute("SELECT DISTINCT campaign FROM totals")
            self._campaigns = frozenset(campaign for (campaign,) in rows)
        return self._campaigns

    def totals(self, home: int, campaign: str | None = None) -> list[Total]:
        query = (
            "SELECT campaign, target, impressions, clicks, conversions FROM totals WHERE home = ?"
        )
        if campaign is None:
            return self._connection.execute(query, [home]).fetchall()
        return self._connection.execute(f"{query} AND campaign = ?", [home, campaign]).fetchall()

    def marks_so_far(self, home: int) -> int:
        query = "SELECT start + length(marks) / 8 FROM marks WHERE home = ? ORDER BY start DESC"
        return int((self._connection.execute(f"{query} LIMIT 1", [home]).fetchone() or [0])[0])

    def knows(self, marks: Array) -> Array:
        if self._seen is None or len(self._seen) > 1.25 * REMEMBERED_OUTCOMES:
            self._seen = Tally()
            for (stored,) in self._connection.execute("SELECT marks FROM marks"):
                self._seen.number(np.frombuffer(stored, np.uint64))
        return self._seen.holds(marks)

    def apply(self, home: int, change: LedgerChange) -> None:
        for campaign in change.forgotten:  # what a peer said of it is out of date too
            query = "DELETE FROM totals WHERE campaign = ? AND (home = ? OR home < 0)"
            self._connection.execute(query, [campaign, home])
        self._insert(home, change.totals)
        if change.forgotten or not self.campaigns.issuperset(row[0] for row in change.totals):
            self._campaigns = None
        if change.marks:
            insert(self._connection, "marks", "(?, ?, ?)", [(home, change.start, change.marks)])
            self._connection.execute(
                "DELETE FROM marks WHERE home = ?1 AND start < ?2"
                " AND start + length(marks) / 8 < ?2",
                [home, change.start - REMEMBERED_OUTCOMES // self._store.layout.homes],
            )
            if self._seen is not None:
                self._seen.number(np.frombuffer(change.marks, np.uint64))

    def whole(self, home: int) -> Iterator[LedgerChange]:
        yield LedgerChange(totals=self.totals(home))
        query = "SELECT start, marks FROM marks WHERE home = ? ORDER BY start"
        for start, marks in self._connection.execute(query, [home]).fetchall():
            yield LedgerChange(start=start, marks=marks)

    def replace_peers(self, home: int, totals: list[Total]) -> None:
        self.drop([-1 - home])
        self._insert(-1 - home, totals)

    def drop(self, homes: Collection[int]) -> None:
        for table in ("totals", "marks"):
            query = f"DELETE FROM {table} WHERE home IN (SELECT value FROM json_each(?))"
            self._connection.execute(query, [to_json([*homes])])
        self._campaigns, self._seen = None, None if max(homes, default=-1) >= 0 else self._seen
        self._store.serving.revise_totals()

    def _insert(self, home: int, totals: Iterable[Total]) -> None:
        rows = [(campaign, target, home, *counts) for campaign, target, *counts in totals]
        insert(self._connection, "totals", "(?, ?, ?, ?, ?, ?)", rows)
        self._store.serving.revise_totals()
