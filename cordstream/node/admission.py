"""Deciding which arriving records take effect, before anything is published."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from cordstream.clock import Clock
from cordstream.compiled import Array
from cordstream.records.freshness import Freshness
from cordstream.records.keys import KeyIndex
from cordstream.records.precedence import Admission, count_outcomes, judge, set_standings, standings
from cordstream.records.record import is_profile
from cordstream.records.users import Users
from cordstream.store.erasures import read_erasures
from cordstream.store.writer import Writer

_USUAL_SKEW_MS = 60_000


class Gate:
    """For a state with no click counters. Each new record must go through `admit` or `note`."""

    def __init__(self, store: Writer, clock: Clock) -> None:
        self._clock = clock
        newest_ms, usual_ms = store.progress.newest_ms, clock.now_ms()
        ahead = newest_ms > usual_ms + _USUAL_SKEW_MS and not store.layout.counters
        erased = read_erasures(store.connection)["key"]
        self._freshness = Freshness(usual_ms if ahead else newest_ms, erased)
        # One bound for everyone would put each profile in doubt until that time has come.
        for users in store.records() if ahead else ():
            self.note(users.records[users.records["ts"] > usual_ms])

    def note(self, records: Array) -> None:
        self._freshness.note(records)

    def admit(self, users: Users, fetch: Callable[[Array], Array]) -> tuple[Users, Counter[str]]:
        """Each user's last record that takes effect, and what became of all of them.

        `fetch` gives identities' present records.
        """
        admissions = np.zeros(len(users), np.uint8)
        if (doubtful := self._freshness.note(users.records)).any():
            keys = users.identities
            asked = KeyIndex.of_rows(keys[doubtful]).get(keys)
            rows = np.flatnonzero(asked >= 0)
            arriving, stored = standings(users.records)[rows], fetch(keys[doubtful])
            admissions[rows] = judge(arriving, asked[rows], standings(stored), self._clock.now_ms())
            # A stranger's id is not published. It may be a refuser's, or a pseudonym's real one.
            known, strangers = is_profile(stored), np.zeros(len(users), bool)
            known[asked[rows[is_profile(users.records)[rows]]]] = True
            strangers[rows] = ~known[asked[rows]]
            set_standings(users.records, rows, arriving)
            users = users.without_ids(strangers)
        outcomes = count_outcomes(admissions, ~is_profile(users.records))
        return users.where(admissions == Admission.ACCEPTED).latest(), outcomes
