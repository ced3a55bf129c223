"""Outcomes of two campaigns, some of them sent again, and the totals that they must come to."""

import json
from collections import Counter

from cordstream.schema.outcomes import KINDS
from cordstream.store.ledger import EVERYONE
from tools.simulation.oracle import USERS
from tools.simulation.people import DEVICES, LOGINS


class Outcomes:
    def __init__(self, rng, struck):
        self._rng, self._struck, self._sent = rng, struck, []

    def messages(self, count, now_ms):
        rng = self._rng
        for _ in range(count):
            if self._sent and rng.random() < 0.3:
                outcome = rng.choice(self._sent)
            else:
                outcome = {"user": rng.choice(USERS + LOGINS + DEVICES), "id": len(self._sent)}
                outcome |= {"campaign": rng.choice("xy"), "kind": rng.choice(KINDS)}
                self._sent.append(outcome)
            self._struck["outcomes"] += 1
            yield "outcomes", None, None, json.dumps(outcome).encode(), now_ms

    def verify(self, stores):
        counted = Counter()
        for store in stores:
            for home in store.serving.served:
                for campaign, target, *counts in store.ledger.totals(home):
                    kinds = zip(KINDS, counts, strict=True) if target == EVERYONE else ()
                    counted.update({(campaign, kind): count for kind, count in kinds})
        assert +counted == Counter((one["campaign"], one["kind"]) for one in self._sent)
