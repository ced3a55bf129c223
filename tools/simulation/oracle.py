"""Random messages, and the plain dictionary that says what they must leave behind."""

import msgpack

EXPIRE_AFTER_S = 100_000
USERS = [f"user-{n}" for n in range(60)]
_OBJECTORS = USERS[:6]  # their messages keep their order, which suppression depends on


class Oracle:
    def __init__(self, rng, clock):
        self._rng, self._clock = rng, clock
        self._users = {}  # user: (state, ts, received), where the state is levels or a word
        self._times = set()

    def messages(self, count):
        """Key, value, the record's timestamp, and whether any partition will do."""
        rng, now_ms = self._rng, self._clock.now_ms()
        for user in rng.choices(USERS, k=count):
            while (ts := now_ms - rng.randrange(5000)) in self._times:
                pass
            self._times.add(ts)
            levels = [rng.choice([0, 0, 1, 2, 3, 3, 255]) for _ in range(4)]
            states = [levels] * 5 + ["erased"] + ["suppressed", "allowed"] * (user in _OBJECTORS)
            state = rng.choice(states)
            self._apply(user, state, ts)
            yield user.encode(), _value(state), ts, user not in _OBJECTORS

    def _apply(self, user, state, ts):
        self._expire()
        before, then, _ = self._users.get(user, (None, 0, 0))
        if state == "allowed":
            takes = before == "suppressed" and ts >= then
        else:
            takes = state == "suppressed" or (before != "suppressed" and ts >= then)
        if takes:
            self._users[user] = state, ts, self._clock.seconds

    def _expire(self):
        cutoff = self._clock.seconds - EXPIRE_AFTER_S
        self._users = {
            u: s for u, s in self._users.items() if isinstance(s[0], str) or s[2] > cutoff
        }

    def profiles(self):
        self._expire()
        return {user: state for user, (state, *_) in self._users.items() if isinstance(state, list)}


def _value(state):
    if state == "erased":
        return None
    if isinstance(state, str):
        return msgpack.packb({"suppress": state == "suppressed"})
    return msgpack.packb({"levels": [None if rank == 255 else rank for rank in state]})
