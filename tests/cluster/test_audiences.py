import json

import numpy as np

from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import Topics, assert_guarantee


def test_two_workers_and_a_replica_agree_through_the_loss_of_the_leader(daemons, kafka_address):
    topics, (levels, groups) = Topics(kafka_address), planted(1200, 10, 3)
    topics.section["outcomes"] = outcomes = f"{topics.profiles}-outcomes"
    nodes = [daemons(topics).start(wait=None) for _ in range(2)]
    nodes.append(replica := daemons(topics, command="serve").start())
    until(lambda: all(len(node.settled()["homes"]) == 2 for node in nodes[:2]))
    leader, other = sorted(nodes[:2], key=lambda node: not node.client.status()["leader"])
    users, fans = [f"u{n}" for n in range(1200)], levels[:, 0] >= levels[0, 0]
    topics.send(profiles(levels))
    leader.client.refine()
    assert other.client.put_audience("fans", f"t0 >= {levels[0, 0]}")["users"] == fans.sum()
    seeds = np.array(users)[groups == 1][:200]
    answer = replica.client.put_audience("alike", seeds=seeds, reach=0.3)
    assert answer["lookalike"]["seeds_found"] == 200
    estimate = other.client.estimate(f"t0 >= {levels[0, 0]}")
    assert 0.8 * fans.sum() < estimate["low"] < estimate["high"] < 1.2 * fans.sum()

    shown = [{"user": user, "campaign": "c", "kind": "impression", "id": user} for user in users]
    topics.produce(outcomes, *((None, one) for one in shown[:800]))
    other.client.send_outcomes(shown[400:1000])
    until(lambda: [[c["impressions"] for c in n.client.campaigns()] for n in nodes] == [[1000]] * 3)
    leader.kill()
    topics.produce(outcomes, *((None, one) for one in shown))
    until(lambda: len(other.settled()["homes"]) == 4)
    until(lambda: replica.client.campaign("c")["impressions"] == 1200)
    assert other.client.campaign("c") == replica.client.campaign("c")
    reached = {one["id"]: one["impressions"] for one in replica.client.campaign("c")["audiences"]}
    assert reached == {one["id"]: one["users"] for one in replica.client.audiences()}

    published = assert_guarantee(topics, replica.client, users)
    assert ["fans" in published[user]["audiences"] for user in users] == fans.tolist()
    other.client.delete_audience("alike"), replica.client.delete_campaign("c")
    until(lambda: not replica.client.campaigns() and not other.client.campaigns())
    other.settled()
    assert not any(
        "alike" in json.dumps(one) for one in assert_guarantee(topics, other.client, users).values()
    )
    catalogue = topics.last_values(f"{topics.memberships}.segments")
    assert [key for key in catalogue if "/" in key] == ["audience/fans"]
    last = {m.key(): m.value() for m in topics.read(f"{topics.memberships}.control")}
    assert not any(value for key, value in last.items() if key.startswith(b"seeds/"))
