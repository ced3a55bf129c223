"""Events through several workers, by files, HTTP and Kafka."""

import pytest

from tests.cluster.test_workers import share
from tests.support.kafka import Topics, assert_guarantee, second_client_is_long
from tools.trials import journey


@pytest.mark.long
def test_a_sample_of_journey_by_every_way_gives_the_references_profiles(kafka_address, tmp_path):
    outcome = journey.run(tmp_path, Topics(kafka_address), households=120, workers=2, kills=1)
    assert min(outcome.values()) > 0


@second_client_is_long
def test_events_over_http_need_no_events_topic_and_both_ids_are_published(daemons, topics):
    workers = [daemons(topics).start(wait=None) for _ in range(2)]
    replica = daemons(topics, command="serve").start()
    share(workers)

    def send(*events):
        assert replica.client.send_events(events)["accepted"] == len(events)
        replica.client.refine()
        [daemon.settled() for daemon in (*workers * 3, replica)]

    devices, logins = ([f"{kind}{n}" for n in range(80)] for kind in "dl")
    send(*({"anonymous_id": d, "topic": f"t{n % 3}"} for n, d in enumerate(devices)))
    send(*({"anonymous_id": d, "user": u} for d, u in zip(devices, logins, strict=True)))
    assert_guarantee(topics, replica.client, devices + logins)
    assert replica.client.status()["users"] == 80
    replica.client.erase("d0"), replica.client.suppress("l1")
    send({"anonymous_id": "d2", "gpc": True}, {"user": "refuser", "consent": False})
    assert_guarantee(topics, replica.client, devices[3:] + logins[3:])
    assert b"refuser" not in {message.key() for message in topics.read(topics.memberships)}
