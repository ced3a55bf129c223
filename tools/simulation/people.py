"""People who read on several devices, log in and refuse consent; and what they must leave behind.

Their events take any way, and are dated in order. An erasure, and a change of a device's login,
are sent only when all before them has been consumed, since those go by arrival.
"""

from dataclasses import dataclass, field

import msgpack

from tools.simulation.oracle import Datum, Message
from tools.simulation.site import EXPIRE_AFTER_S

LOGINS = [f"login-{n}" for n in range(4)]
DEVICES = [f"device-{n}" for n in range(8)]


@dataclass
class Id:
    views: list[Datum] = field(default_factory=list)
    login: str | None = None  # that a device follows
    suppressed_with: str | None = None  # the login whose suppression covers it
    busy: bool = False  # something that concerns it may not have been consumed yet
    muted: bool = False
    must_log_in: bool = False  # its link may have been cut, or not yet


class People:
    def __init__(self, rng, clock, struck):
        self._rng, self._clock, self._struck = rng, clock, struck
        self._ids, self._sent, self._ts = {name: Id() for name in LOGINS + DEVICES}, [], 0
        self._floors = {}
        self._usual = {device: rng.choice(LOGINS) for device in DEVICES}

    def all_consumed(self):
        for one in self._ids.values():
            one.busy = one.muted = one.must_log_in = False

    def forget_what_was_sent(self):
        self._sent = []

    def messages(self, count, names):
        rng = self._rng
        for device in rng.choices(DEVICES, k=count):
            self._ts = max(self._ts + 3, self._clock.now_ms() - 2000)
            login, draw = self._usual[device], rng.random()
            if draw < 0.15 and self._sent:
                yield self._event(rng.choice(self._sent))
            elif any(self._ids[name].muted for name in (device, login)):
                continue
            elif draw < 0.24:
                yield from self._erasure(device, login)
            elif self._ids[login].suppressed_with or self._ids[device].suppressed_with:
                continue
            elif draw < 0.3:
                yield self._refusal(device, login)
            elif draw < 0.4:
                yield from self._change_of_hands(device, names)
            else:
                yield self._view(
                    device, login, names, rng.choice(["device", "device", "both", "login"])
                )

    def _event(self, event):
        return Message("events", None, b"", msgpack.packb(event), self._clock.now_ms())

    def _devices_of(self, login):
        return [name for name in DEVICES if self._ids[name].login == login]

    def _view(self, device, login, names, ids):
        own, topic = self._ids[device], self._rng.choice([*names])
        ids = "both" if ids == "device" and own.must_log_in else ids
        event = {"user": login * (ids != "device"), "anonymous_id": device * (ids != "login")}
        event |= {
            "topic": self._rng.choice(names[topic]),
            "ts": self._ts,
            "event_id": str(self._ts),
        }
        if ids == "both":
            self._struck["merges"] += bool(own.views)
            self._ids[login].views += own.views
            own.views, own.login, own.must_log_in = [], login, False
        owner = self._ids[own.login or device if ids == "device" else login]
        owner.views.append(Datum(self._ts, {topic: 1}, b""))
        own.busy = self._ids[login].busy = True
        self._sent.append(event)
        return self._event(event)

    def _change_of_hands(self, device, names):
        login = self._rng.choice(LOGINS)
        involved = [self._ids[name] for name in (device, self._usual[device], login)]
        if not any(one.busy or one.suppressed_with for one in involved):
            self._struck["shared devices"] += involved[0].login not in (None, login)
            self._usual[device] = login
            yield self._view(device, login, names, "both")
            for one in involved:
                one.busy = one.muted = True

    def _refusal(self, device, login):
        self._struck["refusals of consent"] += 1
        by_device = (
            self._ids[device].login and not self._ids[device].busy and self._rng.random() < 0.5
        )
        ids = {"anonymous_id": device} if by_device else {"user": login}
        self._sent.append(event := ids | {"ts": self._ts, "gpc": True})
        # What a device read before the refusal is void, even if it logs in only later.
        self._ids[login].views, self._ids[login].busy = [], True
        for name in self._devices_of(login):
            self._ids[name].login, self._ids[name].must_log_in, self._ids[name].busy = (
                None,
                True,
                True,
            )
        self._floors[login] = self._ts
        return self._event(event)

    def _erasure(self, device, login):
        person = [login, *self._devices_of(login)]
        if covering := self._ids[device].suppressed_with or self._ids[login].suppressed_with:
            person = [name for name, one in self._ids.items() if one.suppressed_with == covering]
        if any(one.busy for one in self._ids.values()):
            return
        kind = "allow" if covering else self._rng.choice(["erase", "erase", "suppress"])
        self._struck["erasures of several ids"] += len(person) > 1
        for name in person:
            self._ids[name] = Id(
                suppressed_with=login if kind == "suppress" else None, busy=True, muted=True
            )
        self._floors[person[0]], self._ts = self._ts, self._ts + 20
        value = None if kind == "erase" else msgpack.packb({"suppress": kind == "suppress"})
        yield Message("profiles", None, self._rng.choice(person).encode(), value, self._ts - 20)

    def views(self):
        """Each id's views as a lookup sees them, and which ids are aliases."""
        now_ms, found = self._clock.now_ms(), {}
        for name, one in self._ids.items():
            views = [
                v
                for v in self._ids[one.login or name].views
                if v.ts > self._floors.get(one.login or name, 0)
            ]
            if views and max(view.ts for view in views) > now_ms - 1000 * EXPIRE_AFTER_S:
                found[name] = views
        return found, {name for name, one in self._ids.items() if one.login}
