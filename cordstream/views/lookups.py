"""Users' memberships under the model in use, from a state."""

from collections.abc import Sequence

import numpy as np

from cordstream.clock import wall_ms
from cordstream.compiled import Array
from cordstream.profiles.pseudonyms import pseudonyms
from cordstream.records.record import ALIAS, is_kind
from cordstream.records.tails import links_of
from cordstream.schema.errors import RequestError
from cordstream.schema.texts import Texts
from cordstream.schema.units import Secret
from cordstream.store.reader import Reader
from cordstream.wire.memberships import Membership, to_messages


def _find(state: Reader, ids: Texts, follows: bool = True) -> tuple[Array, Array]:
    """Their records, and which of them have a home that this state does not serve.

    If it `follows`, an alias gives its login's.
    """
    keys, served = state.layout.identities(ids), state.serving.served
    elsewhere = np.zeros(len(ids), bool)
    if len(served) < state.layout.homes:
        elsewhere = ~np.isin(state.layout.home(keys), served)
    records = state.find_while_reading(keys)
    if (
        state.layout.counters
        and follows
        and len(aliases := np.flatnonzero(is_kind(records, ALIAS)))
    ):
        logins = logins_of(state, keys[aliases])
        flags = records["flags"][aliases]  # these still say what kind of id was asked for
        records[aliases], elsewhere[aliases] = _find(state, logins, follows=False)
        records["flags"][aliases] = flags
    return records, elsewhere


def logins_of(state: Reader, aliases: Array) -> Texts:
    """The ids of the logins that these aliases now follow."""
    return Texts.of(links[-1][1] for _, links in links_of(state.find_users(aliases)))


class Found:
    """Some users' records and memberships, as of one moment."""

    def __init__(self, state: Reader, users: Sequence[str], key: Secret | None = None) -> None:
        """With a `key`, an id that is not stored is also looked for under its pseudonym."""
        with state.reading():
            ids, served = Texts.of(users), state.serving.served
            self.model, self.catalogue = state.model, state.catalogue
            self.records, self.elsewhere = _find(state, ids)
            alive, lease_ms = state.alive(self.records), state.serving.lease_ms
            if key and len(rest := np.flatnonzero(~alive)):
                self.records[rest], elsewhere = _find(state, pseudonyms(ids[rest], key))
                alive = state.alive(self.records)
                self.elsewhere[rest] = (self.elsewhere[rest] | elsewhere) & ~alive[rest]
        self._unsure = not served or (lease_ms is not None and lease_ms < wall_ms())
        if self._unsure:  # a user who is not here may by now be with another worker
            self.elsewhere |= ~alive
        scored = state.memberships(state.scored(self.records, wall_ms()))
        messages = to_messages(list(users), scored)
        self.memberships = [
            m if here else None for m, here in zip(messages, alive.tolist(), strict=True)
        ]

    def refusal(self) -> RequestError:
        """For a user whose home is not here, of whom this node cannot say that they are unknown."""
        if self._unsure:
            return RequestError(503, "this node is restoring its users, or has lost its group")
        return RequestError(
            421, "another worker holds this user; ask a replica (`cordstream serve`)"
        )

    def one(self, index: int) -> Membership:
        if self.elsewhere[index]:
            raise self.refusal()
        if (membership := self.memberships[index]) is None:
            raise RequestError(404, "no such user")
        return membership
