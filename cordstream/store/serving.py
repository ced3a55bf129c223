"""What a reader checks before each answer. It is stored as JSON, under the key `facts`.

Only the methods here change it, and they do so inside one of the writer's transactions.
"""

from collections.abc import Collection, Iterable

import msgspec

from cordstream.schema.memberships import DEFAULT_MIN_WEIGHT


class Serving(msgspec.Struct, kw_only=True):
    revision: int = 0  # rises with each change of layout, catalogue or model
    totals_revision: int = 0  # rises with each change to the campaigns' totals
    served: list[int] = msgspec.field(default_factory=lambda: [0])  # homes held here, and whole
    lease_ms: int | None = None  # after this, a worker's homes may have gone to another
    trusted_ms: int = 0  # the last time of day that the daemon believed
    expiry_paused: bool = False

    # From the config, so that commands which read a state need none.
    expire_after: float | None = None
    least_users: int = 1  # of a segment, or of a map cell that shows its levels
    min_weight: float = DEFAULT_MIN_WEIGHT  # at which a second segment counts for ads

    def configure(self, expire_after: float | None, least_users: int, min_weight: float) -> None:
        if self.expire_after is None:
            self.trusted_ms = 0  # nothing has been keeping it up to date
        self.expire_after, self.least_users, self.min_weight = expire_after, least_users, min_weight

    def revise(self) -> None:
        self.revision += 1

    def revise_totals(self) -> None:
        self.totals_revision += 1

    def serve(self, homes: Iterable[int]) -> None:
        self.served = sorted(homes)

    def stop_serving(self, homes: Collection[int]) -> None:
        self.served = [home for home in self.served if home not in homes]

    def lease_until(self, until_ms: int | None) -> None:
        """None is for a node that shares its homes with nobody, and so needs no lease."""
        self.lease_ms = until_ms

    def trust_clock(self, now_ms: int) -> None:
        self.expiry_paused, self.trusted_ms = False, now_ms

    def doubt_clock(self) -> None:
        self.expiry_paused = True
