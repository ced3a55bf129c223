"""Random messages, and the plain dictionaries that say what they must leave behind.

The oracle knows nothing of floors. To it, whatever was sent before an erasure is simply dead. It
sends nothing whose outcome would depend on how Kafka interleaves two partitions.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgpack

from tools.simulation.site import EXPIRE_AFTER_S

SENDERS = [f"user-{n}" for n in range(30)]  # of ready-made profiles
READERS = [f"reader-{n}" for n in range(8)]  # whose clicks are counted
USERS = SENDERS + READERS
_SKEWS_MS = [0] * 8 + [-5000, -5000, 20_000, 20_000, 7_200_000]
_HOUR_MS = 3_600_000


class Message(NamedTuple):
    topic: str
    lane: int | None  # the partition, modulo their count; None is for any
    key: bytes
    value: bytes | None
    sent: int


class Datum(NamedTuple):
    """A profile, or else a click on the one topic in `levels`."""

    ts: int
    levels: dict  # by the topic's number
    value: bytes


@dataclass
class User:
    name: str
    lane: int | None
    sent: list[Datum] = field(default_factory=list)
    dead: int = 0  # so many of those came before the last erasure
    held: dict[int, Datum] = field(default_factory=dict)  # by `ts`
    received_s: float = 0
    suppressed: bool = False
    erased_ms: int = 0
    latest_ms: int = 0  # of anything sent
    horizon_ms: int = 0  # of anything sent up to the last erasure
    unread_ms: int = 0  # of anything that may not have been consumed yet
    muted: bool = False  # while an erasure that took another way is in flight

    @property
    def topic(self):
        return "events" if self.name in READERS else "profiles"


class Oracle:
    def __init__(self, rng, clock, struck):
        self._rng, self._clock, self._struck = rng, clock, struck
        self._users = {name: User(name, rng.choice([None, 0, 1, 2])) for name in USERS}
        self._times = set()

    def all_consumed(self):
        for user in self._users.values():
            user.unread_ms, user.muted = 0, False

    def forget_what_was_sent(self):
        for user in self._users.values():
            user.sent, user.dead = [], 0

    def messages(self, count, names, sizes, clicked):
        """`names` are the topics that profiles may have, and `clicked` those for clicks."""
        rng, people = self._rng, SENDERS + READERS * 4 * bool(clicked)
        for user in map(self._users.get, rng.choices(people, k=count)):
            if self._clock.seconds > user.received_s + EXPIRE_AFTER_S:
                user.held = {}
            draw = rng.random()
            if draw < (0.5 if user.dead else 0.1):
                yield from self._replay(user)
            elif user.muted:
                continue
            elif draw > (0.6 if user.suppressed else 0.86):
                yield from self._erasure(user)
            elif user.name in SENDERS:
                ranks = {n: rng.choice([0, 0, 1, 2, sizes[n] - 1, None]) for n in names}
                levels = {rng.choice(names[n]): rank for n, rank in ranks.items()}
                yield self._new(user, ranks, {"levels": levels})
            else:
                n = rng.choice(clicked)
                event = {"user": user.name, "topic": rng.choice(names[n])}
                yield self._new(user, {n: 1}, event | {"event_id": f"e{len(self._times)}"})

    def _time(self, after_ms, skews=_SKEWS_MS):
        """Each is different, and by some producer's clock."""
        ts = self._clock.now_ms() + self._rng.choice(skews) - self._rng.randrange(3000)
        ts = max(ts, after_ms + 10)
        while ts in self._times:
            ts += 1
        self._times.add(ts)
        return ts

    def _new(self, user, levels, message):
        ts = self._time(user.horizon_ms)
        user.sent.append(datum := Datum(ts, levels, msgpack.packb(message | {"ts": ts})))
        user.latest_ms, user.unread_ms = max(user.latest_ms, ts), max(user.unread_ms, ts)
        self._struck["clicks" if user.name in READERS else "profiles"] += 1
        self._hold(user, datum)
        return Message(user.topic, user.lane, user.name.encode(), datum.value, ts)

    def _hold(self, user, datum):
        newest = user.name in READERS or datum.ts >= max(user.held, default=0)
        if newest and not user.suppressed:
            if user.name in SENDERS or datum.ts not in user.held:
                user.received_s = self._clock.seconds
            user.held[datum.ts] = datum

    def _replay(self, user):
        if not user.sent:
            return
        at, now_ms = self._rng.randrange(user.dead or len(user.sent)), self._clock.now_ms()
        datum = user.sent[at]
        if not user.dead:
            self._hold(user, datum)
        elif datum.ts > user.erased_ms and now_ms - 6000 < datum.ts < now_ms + _HOUR_MS:
            return  # it might arrive at the very time that it is dated, and so pass for new
        self._struck["replays of erased input" if user.dead else "replays"] += 1
        sent = self._rng.choice([datum.ts, now_ms])
        yield Message(user.topic, user.lane, user.name.encode(), datum.value, sent)

    def _erasure(self, user):
        rng, now_ms = self._rng, self._clock.now_ms()
        kind = "allow" if user.suppressed else rng.choice(["erase"] * 4 + ["suppress"])
        topic = rng.choice(["profiles", user.topic]) if kind == "erase" else "profiles"
        in_order = topic == user.topic and user.lane is not None
        if not in_order and user.unread_ms + 20 > now_ms:
            return
        after_ms = user.latest_ms if kind == "allow" else 0 if in_order else user.unread_ms
        ts = self._time(after_ms, _SKEWS_MS[:-1])
        self._struck["erasures dated before what they erase"] += ts < user.latest_ms
        user.held, user.dead, user.erased_ms = {}, len(user.sent), now_ms
        user.horizon_ms = user.latest_ms = max(user.latest_ms + 1, ts)
        user.suppressed, user.muted = kind == "suppress", not in_order
        user.unread_ms = max(user.unread_ms, ts, now_ms)
        value = None if kind == "erase" else msgpack.packb({"suppress": user.suppressed})
        yield Message(topic, user.lane, user.name.encode(), value, ts)

    def held(self):
        """Each user's profiles or clicks, unless they have expired."""
        cutoff_s = self._clock.seconds - EXPIRE_AFTER_S
        users = (user for user in self._users.values() if user.received_s >= cutoff_s)
        return {user.name: [*user.held.values()] for user in users if user.held}


def ranks_of(name, data, site, fade_ms):
    """In the order of the site's topics."""
    if name in SENDERS:
        ranks = (max(data).levels.get(n, 0) for n in site.names)
        return [255 if rank is None else rank for rank in ranks]
    views, as_of = Counter(), max(fade_ms, *(click.ts for click in data))
    for click in data:
        worth = 0.5 ** ((as_of - click.ts) / 1000 / site.half_life_s) if site.half_life_s else 1
        views.update(dict.fromkeys(click.levels, worth))
    return [min(int(views[n] + 0.5001).bit_length(), site.sizes[n] - 1) for n in site.names]
