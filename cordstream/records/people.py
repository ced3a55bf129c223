"""Which ids are one person's. Each id's record changes only at its own home, by these messages.

A *device* is an anonymous id. Once it has been seen with a login it is an alias: it keeps its
*sightings*, each a time and a login, and passes every view on to the login of that view's time. A
login keeps a list of its devices, under whose ids its membership is published too.

| Message | To | Meaning |
|---|---|---|
| SIGHT | A device | It was used with this login |
| ATTACH | A login | This device follows it from now on |
| DETACH | A login | This device follows it no longer |
| RELEASE | A device | This login has stopped publishing for it, for the `Reason` given |

A device answers each RELEASE by publishing itself, or by attaching again. So whichever message
overtakes another, the last word on the memberships topic is right.
"""

from bisect import bisect_right
from enum import IntEnum

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.marks import mixed
from cordstream.profiles.users import fingerprints
from cordstream.records.record import ALIAS, IS_LOGIN, REFUSED_ALONE, is_kind
from cordstream.records.tails import Links, hashed, is_hashed, links_of
from cordstream.records.users import Users
from cordstream.records.working_set import WorkingSet
from cordstream.schema.batch import SUPPRESS
from cordstream.schema.events import Act, Events
from cordstream.schema.limits import MAX_DEVICES
from cordstream.schema.texts import Texts

_MOST_SIGHTINGS = 16


class Reason(IntEnum):
    """Why a login has released a device."""

    DATED = 0  # the sightings before the message's time are void; there are none if that is 0
    ERASED = 1
    SUPPRESSED = 2
    FORGOTTEN = 3  # the login has expired, or has too many devices
    LATE = 4  # as DATED, but in answer to an ATTACH, so the login has published nothing for it


class People:
    """The links of a working set's readers, by row. No row is in two of the dictionaries."""

    def __init__(self, readers: WorkingSet) -> None:
        self.readers = readers
        self.sightings: dict[int, Links] = {}  # of aliases, in order of time
        self.devices: dict[int, Links] = {}  # of logins; one that has left is kept only as a hash
        self.kin: dict[int, Links] = {}  # of suppressed ids: the others' hashes, to allow them too
        self.lost_a_link: set[int] = set()  # the other id may have been erased, at another home
        self._outbox: list[tuple[bytes, Act, int, int, int]] = []  # each with its sender's row

    def load(self, first: int, stored: Users) -> None:
        """Take in the links of the readers from row `first` on."""
        if stored.records["tail_size"].any():
            aliases, suppressed = (is_kind(stored.records, kind) for kind in (ALIAS, SUPPRESS))
            tables = self.sightings, self.kin, self.devices
            for table, own in zip(
                tables, (aliases, suppressed, ~aliases & ~suppressed), strict=True
            ):
                table |= {first + row: links for row, links in links_of(stored, own)}

    def linked(self, rows: Array) -> Array:
        """Which of these rows have links."""
        tables = self.sightings, self.devices, self.kin
        if not any(tables):
            return np.zeros(len(rows), bool)
        if sum(map(len, tables)) + 100 < len(rows):
            return np.isin(rows, [row for table in tables for row in table])
        return np.array([any(row in table for table in tables) for row in rows.tolist()], bool)

    def links(self, row: int) -> Links:
        return self.sightings.get(row) or self.devices.get(row) or self.kin[row]

    def take_messages(self) -> Events | None:
        if not self._outbox:
            return None
        (users, acts, ts, rows, reasons), self._outbox = zip(*self._outbox, strict=True), []
        senders = self.readers.ids(np.array(rows)).compact()
        events = Events.acts(np.array(acts), Texts.of(users), np.array(ts), None, senders)
        events.marks[:] = reasons
        return events

    def _send(self, row: int, to: bytes, act: Act, ts: int, reason: Reason = Reason.DATED) -> None:
        self._outbox.append((to, act, ts, row, reason))

    def login_at(self, row: int, ts: int) -> bytes:
        """Views from before an alias's first sighting belong to its first login."""
        sightings = self.sightings[row]
        return sightings[max(bisect_right(sightings, ts, key=lambda one: one[0]) - 1, 0)][1]

    def logins_at(self, rows: Array, ts: Array) -> Texts:
        devices, which = np.unique(rows, return_inverse=True)
        every = [self.sightings[row] for row in devices.tolist()]
        logins = [sightings[0][1] for sightings in every]
        shared = np.array([len(one) > 2 or one[0][1] != one[-1][1] for one in every], bool)
        for at in np.flatnonzero(shared[which]).tolist():
            which[at] = len(logins)
            logins.append(self.login_at(int(rows[at]), int(ts[at])))
        return Texts.of(logins)[which]

    def sight(self, row: int, ts: int, login: bytes, accepted: bool) -> None:
        flags = self.readers.records["flags"]
        if (own := flags.item(row)) & IS_LOGIN:
            return
        if own & REFUSED_ALONE:
            flags[row] ^= REFUSED_ALONE
            self.readers.changed[row] = True
            self._send(row, login, Act.REFUSE, int(self.readers.standing["floor"][row]) - 1)
        if not accepted:
            return
        # Nearly every sighting is a device's first, or a later one with the same login.
        if not (before := self.sightings.get(row)):
            self.sightings[row] = [(ts, login)]
            self._send(row, login, Act.ATTACH, ts)
            return
        if before[-1][1] == login and ts > before[-1][0]:
            ends_a_run = len(before) > 1 and before[-2][1] == login
            if ends_a_run or len(before) < _MOST_SIGHTINGS:
                before[len(before) - ends_a_run :] = [(ts, login)]
                return
        every = sorted({*before, (ts, login)})
        # Of a run of sightings with one login, only the first and the last say anything.
        inner = [
            0 < i < len(every) - 1 and every[i - 1][1] == one[1] == every[i + 1][1]
            for i, one in enumerate(every)
        ]
        after = [one for one, skip in zip(every, inner, strict=True) if not skip]
        if len(after) > _MOST_SIGHTINGS:
            self._void_views_before(row, (after := after[-_MOST_SIGHTINGS:])[0][0])
        self.sightings[row], was = after, before[-1][1]
        if after[-1][1] != was:
            self._send(row, login, Act.ATTACH, ts)
            self._send(row, was, Act.DETACH, ts)
        elif all(login != other for _, other in before):  # a late word of an earlier login
            self._send(row, login, Act.ATTACH, ts)
            self._send(row, login, Act.DETACH, ts)

    def attach(self, row: int, ts: int, device: bytes, accepted: bool, suppressed: bool) -> None:
        stand_in = hashed(self.readers.layout, device) if row in self.devices or suppressed else b""
        if suppressed:
            others = [one for one in self.kin.get(row, []) if one[1] != stand_in]
            self.kin[row], self.readers.changed[row] = (
                [*others, (0, stand_in)][-MAX_DEVICES:],
                True,
            )
        if not accepted:
            floor = int(self.readers.standing["floor"][row])
            self._send(
                row, device, Act.RELEASE, floor, Reason.SUPPRESSED if suppressed else Reason.LATE
            )
            return
        others = [one for one in self.devices.get(row, []) if one[1] not in (device, stand_in)]
        self.devices[row] = devices = sorted([*others, (ts, device)])
        if len(devices) > MAX_DEVICES:
            self._send(row, devices.pop(0)[1], Act.RELEASE, 0, Reason.FORGOTTEN)

    def detach(self, row: int, device: bytes) -> None:
        for at, (ts, other) in enumerate(devices := self.devices.get(row, [])):
            if other == device:
                devices[at] = ts, hashed(self.readers.layout, device)
                self.readers.changed[row] = True
                self.lost_a_link.add(row)
                self._send(row, device, Act.RELEASE, 0)

    def release(self, row: int, ts: int, login: bytes, reason: Reason) -> bool:
        """Returns whether the device has lost the login that it followed, and so ends with it."""
        self.readers.changed[row] = True
        if (before := self.sightings.get(row)) is None:
            return False
        dated = reason in (Reason.DATED, Reason.LATE)
        void = (one for one in before if one[1] == login and (not dated or one[0] < ts))
        if gone := set(void):
            self.lost_a_link.add(row)
        if before[-1] in gone:
            self.unlink(row)
            if reason == Reason.SUPPRESSED:
                self.kin[row] = [(0, hashed(self.readers.layout, login))]
            return True
        self.sightings[row] = after = [one for one in before if one not in gone]
        last_ts, current = after[-1]
        if gone and (heir := next(one for one in after if one > max(gone)))[1] != login:
            self._void_views_before(row, heir[0])
        if ts and login != current and (own := [t for t, other in after if other == login]):
            self._send(row, login, Act.ATTACH, own[-1])
            self._send(row, login, Act.DETACH, own[-1])
        self._send(row, current, Act.ATTACH, last_ts)
        return False

    def _void_views_before(self, row: int, ts: int) -> None:
        """Their login is no longer known, and a replay must not give them to another."""
        floors = self.readers.standing["floor"]
        floors[row] = max(floors[row], ts)

    def unlink(self, row: int) -> None:
        """The row is an alias no longer."""
        if sightings := self.sightings.pop(row, None):
            self._send(row, sightings[-1][1], Act.DETACH, 0)

    def erase(self, row: int, act: Act, ts: int) -> None:
        """Pass an erasure, a suppression or the end of one on to the person's other ids."""
        if act == Act.ALLOW:
            for _, other in self.kin.pop(row, []):
                self._send(row, other, Act.ALLOW, ts)
            return
        others = [login for _, login in self.sightings.get(row, [])[-1:]]
        for login in others:
            self._send(row, login, act, ts)
        self.unlink(row)
        others += [device for _, device in self.devices.get(row, []) if not is_hashed(device)]
        self.release_all(row, ts, Reason.SUPPRESSED if act == Act.SUPPRESS else Reason.ERASED)
        if act == Act.SUPPRESS and others:
            self.kin[row] = [(0, hashed(self.readers.layout, other)) for other in others]

    def refuse(self, row: int, ts: int) -> None:
        """Consent was refused at this time, which voids the sightings up to then."""
        if sightings := self.sightings.get(row):
            self._send(row, self.login_at(row, ts), Act.REFUSE, ts)
            if sightings[-1][0] <= ts:
                self.unlink(row)
        self.release_all(row, ts + 1, Reason.DATED)

    def release_all(self, row: int, ts: int, reason: Reason) -> None:
        for _, device in self.devices.pop(row, []):
            self._send(row, device, Act.RELEASE, ts, reason)


def repeated_sightings(rows: Array, events: Events, admissions: Array) -> Array:
    """Those that lie, in time, between two others of the same device and login."""
    repeated, places = np.zeros(len(rows), bool), np.flatnonzero(events.topics == Act.SIGHT)
    places = places[np.lexsort((events.ts[places], rows[places]))]
    pairs = mixed(fingerprints(events.others[places]), rows[places] * 4 + admissions[places])
    repeated[places[1:-1]] = (pairs[1:-1] == pairs[:-2]) & (pairs[1:-1] == pairs[2:])
    return repeated
