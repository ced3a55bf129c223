"""The one stage that turns events into records. Files, HTTP and Kafka all go through it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cordstream.compiled import Array
from cordstream.records import results, tails
from cordstream.records.histories import Histories
from cordstream.records.leveller import Leveller
from cordstream.records.people import People, Reason, repeated_sightings
from cordstream.records.precedence import (
    STANDING,
    VIEW,
    Admission,
    count_outcomes,
    judge,
    raise_floors,
)
from cordstream.records.record import (
    IS_DEVICE,
    IS_LOGIN,
    LOGIN,
    REFUSED_ALONE,
    is_kind,
    is_profile,
)
from cordstream.records.topic_history import TopicHistory
from cordstream.records.users import Layout, Users
from cordstream.records.working_set import Fetch, WorkingSet
from cordstream.schema.batch import ALLOW, ERASE, PROFILE, REFUSE, SUPPRESS
from cordstream.schema.events import Act, Events
from cordstream.schema.texts import Texts

_ERASURES = {Act.ERASE: ERASE, Act.SUPPRESS: SUPPRESS, Act.ALLOW: ALLOW}


class Readers:
    """Add events and ready-made records in their order, and then take the changed `users`.

    Only readers whose home is `owned` are changed. The others' events collect in `forwarded`.
    Those who were last heard from before `expired_s`, in seconds, have expired.
    """

    def __init__(
        self,
        layout: Layout,
        topics: TopicHistory,
        leveller: Leveller,
        now_ms: int,
        fetch: Fetch | None = None,
        owned: Array | None = None,
        expired_s: float = -np.inf,
    ) -> None:
        self._layout, self._now_ms = layout, now_ms
        self._owned, self._expired_s = owned, expired_s
        self._set = WorkingSet(layout, fetch)
        self._people = People(self._set)
        self.histories = Histories(self._set, topics, leveller, now_ms)
        self._routed: list[Events] = []  # from aliases to their logins
        self._named: list[Array] = []  # rows whose removal must be published under their id
        self.forwarded: list[Events] = []
        self.outcomes: Counter[str] = Counter()

    @property
    def size(self) -> int:
        return self._set.size

    def add_events(self, events: Events) -> None:
        self._apply(events, counted=True)
        self._deliver()

    def add_records(self, users: Users) -> None:
        """Ready-made profiles and erasures. A profile replaces a reader's counts."""
        records, rows, held = users.records, self._rows(users.texts), self._set
        refuses = is_kind(records, REFUSE)
        admissions = self._judge(rows, records["kind"], records["ts"], ~refuses)
        taken = (admissions == Admission.ACCEPTED) & ~refuses
        self.outcomes += count_outcomes(admissions[~refuses], ~is_profile(records)[~refuses])
        acts = np.select([is_kind(records, kind) for kind in _ERASURES.values()], [*_ERASURES])
        erases = taken & ~is_profile(records)
        self._change_links(rows, Events.acts(acts, users.ids, records["ts"]), erases, admissions)
        lasts = len(rows) - 1 - np.unique(np.where(taken, rows, -1)[::-1], return_index=True)[1]
        lasts = lasts[taken[lasts] & ~erases[lasts]]
        self._mark_logins(rows[lasts])
        for field in ("levels", "scaled_from", "received"):
            held.records[field][rows[lasts]] = records[field][lasts]
        held.latest[rows[lasts]], held.counts[rows[lasts]] = 0, 0
        held.records["counters"]["counts"][rows[lasts]], held.has_profile[rows[lasts]] = 0, True
        self._refuse(rows[refuses], records["ts"][refuses])
        self._deliver()

    def expire(self, users: Texts) -> None:
        """Naming a reader is enough, if their time has come."""
        self._rows(users)

    def _rows(self, users: Texts) -> Array:
        rows, stored = self._set.rows(users)
        if stored is not None:
            first = self._set.size - len(stored)
            self._people.load(first, stored)
            due = is_kind(stored.records, PROFILE, LOGIN) & (
                stored.records["received"] <= self._expired_s
            )
            self.outcomes["expired"] += int(np.count_nonzero(due & is_profile(stored.records)))
            self._forget(first + np.flatnonzero(due))
        return rows

    def _forget(self, rows: Array) -> None:
        if not len(rows):
            return
        for row in rows[self._people.linked(rows)].tolist():
            self._people.release_all(row, 0, Reason.FORGOTTEN)
        self._set.clear(rows)
        self._set.records["flags"][rows] = self._set.records["received"][rows] = 0
        self._set.standing["ts"][rows] = 0

    def _deliver(self) -> None:
        while parts := [*filter(None, [self._people.take_messages()]), *self._routed]:
            self._routed = []
            self._apply(Events.concatenate(parts), counted=False)

    def _apply(self, events: Events, counted: bool) -> None:
        if self._owned is not None:
            own = self._owned[self._layout.home(tails.addressed(self._layout, events.users)[0])]
            self.forwarded += [] if own.all() else [events[~own]]
            self.outcomes["forwarded"] += counted * int(
                np.count_nonzero(~own & (events.topics >= 0))
            )
            events = events[own]
        if not len(events):
            return
        rows, acts = self._rows(events.users), events.topics
        kinds = np.full(len(acts), VIEW)
        for act, kind in _ERASURES.items():
            kinds[acts == act] = kind
        judged = (acts != Act.REFUSE) & (acts > Act.DETACH)
        admissions = self._judge(rows, kinds, events.ts, judged)
        taken = (admissions == Admission.ACCEPTED) & judged
        erases, views = taken & (kinds != VIEW), taken & (acts >= 0)
        self._mark_logins(rows[taken & events.logins])
        self._mark_devices(rows[taken & ~events.logins & (events.weights > 0)])
        if (acts < 0).any():
            self._change_links(rows, events, erases, admissions)
            views &= ~_come_before(rows, erases)
        repeats = self._count(rows[views], events[views])
        if counted:
            listed = (acts >= 0) | (kinds != VIEW)
            self.outcomes += count_outcomes(admissions[listed], kinds[listed] != VIEW)
            self.outcomes.update(accepted=-repeats, stale=repeats)
        self._refuse(rows[acts == Act.REFUSE], events.ts[acts == Act.REFUSE])
        self._release(rows[acts == Act.RELEASE], events[acts == Act.RELEASE])

    def _judge(
        self, rows: Array, kinds: Array | int, ts: Array, judged: Array | None = None
    ) -> Array:
        arriving, admissions = np.zeros(len(rows), STANDING), np.zeros(len(rows), np.uint8)
        arriving["kind"], arriving["ts"] = kinds, ts
        chosen = slice(None) if judged is None or judged.all() else np.flatnonzero(judged)
        admissions[chosen] = judge(arriving[chosen], rows[chosen], self._set.standing, self._now_ms)
        self._set.changed[rows[chosen][admissions[chosen] == Admission.ACCEPTED]] = True
        return admissions

    def _mark_logins(self, rows: Array) -> None:
        flags = self._set.records["flags"]
        rows = np.unique(rows[flags[rows] & IS_LOGIN == 0]) if self._people.sightings else rows
        for row in rows[self._people.linked(rows)].tolist() if self._people.sightings else ():
            self._people.unlink(row)  # two logins never merge
        flags[rows] = IS_LOGIN

    def _mark_devices(self, rows: Array) -> None:
        flags = self._set.records["flags"]
        flags[rows[flags[rows] & IS_LOGIN == 0]] |= IS_DEVICE

    def _change_links(self, rows: Array, events: Events, erases: Array, admissions: Array) -> None:
        """Erasures and changes of links, in their order."""
        people, acts = self._people, events.topics
        links = (
            (acts <= Act.SIGHT)
            & (acts >= Act.DETACH)
            & ~repeated_sightings(rows, events, admissions)
        )
        chosen = links.copy()
        chosen[erases] = people.linked(rows[erases]) | np.isin(rows[erases], rows[links])
        floors, part = self._set.standing["floor"], events[chosen]
        verdicts = (admissions[chosen] == one for one in (Admission.ACCEPTED, Admission.SUPPRESSED))
        columns = rows[chosen], part.topics, part.ts, *verdicts
        for row, act, ts, accepted, suppressed, other in zip(
            *(c.tolist() for c in columns), part.others.tolist(), strict=True
        ):
            if act == Act.SIGHT:
                people.sight(row, ts, other, accepted)
            elif act == Act.ATTACH:
                people.attach(row, ts, other, accepted, suppressed)
            elif act == Act.DETACH:
                people.detach(row, other)
            else:
                people.erase(row, Act(act), ts if act == Act.ALLOW else int(floors[row]))
        self._set.clear(np.unique(rows[erases]))
        # An aborted transaction may have published one who is erased in the batch that brings them.
        self._named.append(rows[_come_before(rows, erases) & (acts >= 0)])
        sighted = np.unique(rows[chosen & (acts == Act.SIGHT)])
        merged = [
            row
            for row in sighted[self._set.has_profile[sighted]].tolist()
            if row in people.sightings
        ]
        if merged:
            self._route(*self.histories.take(np.array(merged)))

    def _count(self, rows: Array, views: Events) -> int:
        """Returns how many were repeats."""
        if not len(rows):
            return 0
        if sightings := self._people.sightings:
            devices = np.unique(rows[~views.logins])
            aliased = np.isin(rows, [row for row in devices.tolist() if row in sightings])
            self._route(rows[aliased], views[aliased])
            rows, views = rows[~aliased], views[~aliased]
        return self.histories.add(rows, views)

    def _route(self, rows: Array, views: Events) -> None:
        if len(rows):
            logins = self._people.logins_at(rows, views.ts)
            self._routed.append(replace(views, users=logins, logins=np.ones(len(rows), bool)))

    def _refuse(self, rows: Array, ts: Array) -> None:
        """What is dated after a reader's last refusal stays."""
        if not len(rows):
            return
        held, order = self._set, np.lexsort((ts, rows))
        lasts = order[np.diff(rows[order], append=-1) != 0]
        rows, ts = rows[lasts], ts[lasts]
        standing = held.standing[rows]
        new = (ts >= standing["floor"] - standing["lead"]) & ~is_kind(standing, SUPPRESS)
        rows, ts = rows[new], ts[new]
        linked, flags = self._people.linked(rows), held.records["flags"]
        flags[rows[~linked & (flags[rows] & IS_LOGIN == 0)]] |= REFUSED_ALONE
        whole = self._judge(rows, REFUSE, ts) == Admission.ACCEPTED
        raise_floors(held.standing, rows[~whole], ts[~whole] + 1, self._now_ms)
        for row in rows[linked].tolist():
            self._people.refuse(row, int(held.standing["floor"][row]) - 1)
        held.clear(rows[whole])
        self.histories.keep_after(rows[~whole], ts[~whole])

    def _release(self, rows: Array, events: Events) -> None:
        self._named.append(rows[events.marks != Reason.LATE])
        columns = rows.tolist(), events.ts.tolist(), events.others.tolist(), events.marks.tolist()
        for row, ts, login, reason in zip(*columns, strict=True):
            if not self._people.release(row, ts, login, Reason(reason)):
                continue
            if reason in (Reason.ERASED, Reason.SUPPRESSED):
                kind = ERASE if reason == Reason.ERASED else SUPPRESS
                self._judge(np.array([row]), kind, np.array([ts]))
            else:
                raise_floors(self._set.standing, np.array([row]), np.array([ts]), self._now_ms)

    def users(self, stream_ms: int) -> Users:
        """The records that have changed, with archives that are new or gone. Call it last."""
        held, received = self._set, self._set.records["received"]
        rows = np.flatnonzero(held.changed & is_profile(held.standing))
        heard_ms = np.where(held.has_profile[rows], held.latest[rows], held.standing["ts"][rows])
        received[rows] = np.maximum(received[rows], -(-np.minimum(heard_ms, self._now_ms) // 1000))
        old = rows[received[rows] <= self._expired_s].tolist()
        self._forget(np.array([row for row in old if row not in self._people.sightings], int))
        self._deliver()
        named = np.concatenate([rows[:0], *self._named])
        return results.changed_users(self._people, self.histories, named, stream_ms)

    def profiles(self, stream_ms: int, most: int) -> Iterator[Users]:
        """Everyone who has a profile, so many at a time."""
        return results.profiles(self._people, self.histories, stream_ms, most)


def _come_before(rows: Array, erases: Array) -> Array:
    """Which rows of a batch precede an erasure of their reader."""
    if not erases.any():
        return erases
    readers, which = np.unique(rows, return_inverse=True)
    lasts = np.full(len(readers), -1)
    np.maximum.at(lasts, which[erases], np.flatnonzero(erases))
    return np.asarray(np.arange(len(rows)) < lasts[which])
