"""Users' memberships under the model in use, from a state."""

from collections.abc import Sequence

import numpy as np

from cordstream.clock import wall_ms
from cordstream.model.model import score
from cordstream.schema.errors import RequestError
from cordstream.schema.texts import Texts
from cordstream.store.reader import Reader
from cordstream.wire.memberships import Membership, to_messages


class Found:
    """Some users' records and memberships, as of one moment."""

    def __init__(self, state: Reader, users: Sequence[str]) -> None:
        with state.reading():
            keys = state.layout.identities(Texts.of(users))
            self.records = state.find_while_reading(keys)
            self.model, self.catalogue, served = state.model, state.catalogue, state.serving.served
            self.elsewhere = np.zeros(len(users), bool)
            if len(served) < state.layout.homes:
                self.elsewhere = ~np.isin(state.layout.home(keys), served)
        alive, lease_ms = state.alive(self.records), state.serving.lease_ms
        self._unsure = not served or (lease_ms is not None and lease_ms < wall_ms())
        if self._unsure:  # a user who is not here may by now be with another worker
            self.elsewhere |= ~alive
        scored = score(
            self.model, np.ascontiguousarray(self.records["levels"]), self.records["scaled_from"]
        )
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
