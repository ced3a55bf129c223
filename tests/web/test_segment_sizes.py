"""What `/v1/segments` says of a segment is what a count over its members gives."""

from collections import Counter

import numpy as np
import pytest

from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import Topics

LEVELS, _ = planted(3000, 10, 6, noise=0.9, unknown=0.1)
USERS = [f"u{n}" for n in range(len(LEVELS))]


def counted(memberships, segment, min_weight):
    """The part of a segment's document that its members decide."""
    firsts = np.array([found["segments"][0]["id"] == segment for found in memberships])
    seconds = [found["segments"][1] for found in memberships]
    shares = (LEVELS[firsts][:, :, None] == [0, 1, 2, 3, 4, 255]).mean(axis=0).round(6).tolist()
    return {
        "users": firsts.sum(),
        "reach": firsts.sum()
        + sum(s["id"] == segment and s["weight"] >= min_weight for s in seconds),
        "levels": {f"t{t}": own[:5] for t, own in enumerate(shares)},
        "unknown": {f"t{t}": own[5] for t, own in enumerate(shares)},
    }


def agrees(daemon, memberships, min_weight):
    segments = daemon.client.segments()["segments"]
    return segments and all(s | counted(memberships, s["id"], min_weight) == s for s in segments)


@pytest.mark.parametrize(("http", "least"), [({}, 0.25), ({"min_weight": 0.4}, 0.4)])
def test_sizes_levels_ad_formats_and_members_agree(daemons, http, least):
    client = (daemon := daemons(http=http, model={"segments": 5}).start()).client
    client.send(profiles(LEVELS[::-1][:2000]))
    client.refine()
    client.send(profiles(LEVELS))
    daemon.stop()
    daemon.configure(model={"segments": 6})
    assert daemon.start().client.refine() == 2
    daemon.settled()
    memberships = client.lookup_many(USERS)
    assert agrees(daemon, memberships, least)

    gam = {user: client.lookup(user, "gam")["cs_seg"] for user in USERS}
    assert set(map(len, gam.values())) == {1, 2}
    for user in USERS[:200]:
        assert [s["id"] for s in client.lookup(user, "openrtb")["segment"]] == gam[user]
    reached = Counter(segment for ids in gam.values() for segment in ids)
    for segment in client.segments()["segments"]:
        listed = [member["user"] for member in client.members(segment["id"])]
        assert sorted(listed) == sorted(u for u in USERS if str(segment["id"]) in gam[u])
        assert segment["reach"] == reached[str(segment["id"])]


def test_every_worker_and_replica_counts_the_whole_audience(daemons, kafka_address):
    topics = Topics(kafka_address)
    workers = [daemons(topics, model={"segments": 6}).start() for _ in range(2)]
    replica = daemons(topics, command="serve").start()
    until(lambda: all(len(worker.client.status()["homes"]) == 2 for worker in workers))
    workers[0].client.send(profiles(LEVELS))
    version = until(workers[0].client.refine)
    until(lambda: replica.settled()["model"] == version and replica.settled()["users"] == 3000)
    memberships = replica.client.lookup_many(USERS)
    for node in (*workers, replica):
        until(lambda node=node: agrees(node, memberships, 0.25))
