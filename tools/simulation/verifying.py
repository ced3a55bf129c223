"""Comparing the nodes and the memberships topic with what the oracles expect."""

import msgpack
import numpy as np

from cordstream.records.record import ARCHIVE, is_kind
from cordstream.records.tails import all_archives
from cordstream.schema.texts import Texts
from cordstream.store.checking import problems
from cordstream.views.lookups import Found
from tools.simulation.oracle import SENDERS, USERS
from tools.simulation.people import DEVICES, LOGINS

_IDS = USERS + LOGINS + DEVICES


def verify(nodes, broker, expected, aliases):
    logs = broker.logs.items() if broker else ()
    last = {r.key.decode(): r.value for at, log in logs if at[0] == "memberships" for r in log}
    published, owners = {user: msgpack.unpackb(value) for user, value in last.items() if value}, []
    answered = set()
    for node in nodes:
        store = node.store
        assert problems(store) == []
        assert store.summary.tree.users == store.users
        found = Found(store, _IDS)
        answers = zip(_IDS, found.memberships, found.records, found.elsewhere, strict=True)
        for user, served, record, elsewhere in answers:
            if not elsewhere:
                answered.add(user)
                assert (served and record["levels"].tolist()) == expected.get(user), user
                assert not broker or _agree(published.get(user), store.model and served), user
        homes = store.layout.home(store.layout.identities(Texts.of(_IDS)))
        here = {
            user for user, home in zip(_IDS, homes, strict=True) if home in store.serving.served
        }
        owners += here if node.role.standing.name == "worker" else []
        assert store.users == len(here & expected.keys() - aliases)
        _verify_archives(store)
    assert sorted(owners) == sorted(_IDS)
    for user in set(_IDS) - answered:  # an alias, whose login is at another worker
        assert user in aliases, user
        assert (user in published) == (user in expected and bool(nodes[0].store.model)), user


def _verify_archives(store):
    """Each is some reader's, so none outlives an erasure."""
    if store.layout.counters and (chunks := [users.records for users in store.records()]):
        records = np.concatenate(chunks)
        stored = records["key"][is_kind(records, ARCHIVE)]
        assert sorted(stored) == sorted(all_archives(records)["key"])


def verify_fading(workers, data, site, clock):
    """Returns the time that the workers have faded everyone to."""
    if not (site.half_life_s and site.clicks):
        return 0
    [fade_ms] = {node.store.progress.faded_ms for node in workers if node.store.serving.served}
    now_ms, step_ms = clock.now_ms(), 1000 * site.half_life_s / 16
    times = sorted({min(v.ts, now_ms) for name in data.keys() - SENDERS for v in data[name]})
    past = [ts for ts in times if ts < now_ms][-3:]
    assert fade_ms <= now_ms
    assert len(past) < 3 or fade_ms > past[0] - step_ms - 7_200_000
    return fade_ms


def _agree(published, served):
    if published is None or served is None:
        return published is served
    pairs = list(zip(published["segments"], served.segments, strict=False))
    return (
        published["core"] == served.core
        and published.get("audiences") == served.audiences
        and len(published["segments"]) == len(served.segments)
        and all(a["id"] == b.id and abs(a["weight"] - b.weight) <= 0.02001 for a, b in pairs)
    )
