"""Finding a lookalike's seeds among this node's users."""

from typing import NamedTuple

import numpy as np

from cordstream.model.snapshot import Sample
from cordstream.node.jobs import Job
from cordstream.node.pipeline import Pipeline
from cordstream.records.keys import IDENTITY
from cordstream.records.record import ALIAS, is_kind
from cordstream.views.lookups import logins_of

_AT_ONCE = 5000


class Seeds(NamedTuple):
    sample: Sample  # the profiles, with nothing that says whose they are
    logins: bytes  # the identities that those which are aliases lead to

    @classmethod
    def concatenate(cls, parts: list[Seeds]) -> Seeds:
        samples, logins = zip(*parts, strict=True)
        return cls(Sample.concatenate(samples), b"".join(logins))


def find_own_seeds(pipeline: Pipeline, identities: bytes) -> Job:
    store, parts = pipeline.store, []
    keys = np.frombuffer(identities, IDENTITY)
    keys = keys[np.argsort(store.addresses.of(keys))]
    keys = keys[np.isin(store.layout.home(keys), store.serving.served)]
    for start in range(0, len(keys) or 1, _AT_ONCE):
        records = store.find(part := keys[start : start + _AT_ONCE])
        found = records[store.alive(records, pipeline.clock.now_ms())]
        logins = store.layout.identities(logins_of(store, part[is_kind(records, ALIAS)]))
        parts.append(Seeds(Sample(found["levels"], found["scaled_from"]), logins.tobytes()))
        yield
    return Seeds.concatenate(parts)
