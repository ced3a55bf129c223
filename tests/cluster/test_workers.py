"""Several workers and a replica, as separate processes on a real broker."""

import shutil
import signal

import numpy as np
import pytest
from kafka import KafkaAdminClient

from cordstream.schema.errors import RequestError
from tests.support.daemons import profiles, until
from tests.support.data import cost, msnbc
from tests.support.kafka import Topics, second_client_is_long
from tests.support.load import Load


def share(workers, homes=4):
    """Wait until these workers, each with some, own all the homes between them."""

    def shared():
        try:
            statuses = [worker.client.status() for worker in workers]
        except RequestError:
            return False
        owned = sorted(home for status in statuses for home in status["homes"])
        return owned == list(range(homes)) and all(s["ready"] and s["homes"] for s in statuses)

    until(shared, 90, every=0.3)


def ids(daemon):
    return [segment["id"] for segment in daemon.client.segments()["segments"]]


@second_client_is_long
def test_from_one_worker_to_three_and_back_to_two_under_load(daemons, topics):
    a, b, c = (daemons(topics, model={"refine_every": "3s"}) for _ in range(3))
    replica = daemons(topics, command="serve").start(wait="/healthz")
    assert replica.request("GET", "/readyz").status == 503
    assert replica.request("GET", "/v1/users/user-0000001").status == 503
    a.start()
    (load := Load(topics, users=6000, rate=600)).fill()
    a.client.refine()
    first_ids = ids(a)
    load.start()

    b.start(wait=None), c.start(wait=None)
    share([a, b, c])
    leader, paused, other = sorted([a, b, c], key=lambda worker: worker.client.status()["homes"])
    paused.process.send_signal(signal.SIGSTOP)
    share([leader, other])
    for n in range(20):  # its HTTP processes still run, but it cannot know who is unknown
        assert paused.request("GET", f"/v1/users/newcomer-{n}").status == 503
    paused.process.send_signal(signal.SIGCONT)
    share([a, b, c])
    leader.kill()
    share([paused, other])
    other.kill()
    shutil.rmtree(other.state)
    other.start(wait=None)
    share([paused, other])

    load.stop()
    version = replica.client.refine()
    users = load.verify([paused, other], replica)
    for daemon in (paused, other, replica):
        assert (daemon.client.status()["model"], ids(daemon)) == (version, first_ids)
        assert (
            sum(cell["users"] for cell in daemon.request("GET", "/v1/map").json()["cells"]) == users
        )
        until(lambda d=daemon: sum(s["users"] for s in d.client.segments()["segments"]) == users)
    assert replica.metric('records_total{outcome="replayed"}') >= users
    user = next(user for user, levels in load.expected.items() if levels)
    assert sorted(w.request("GET", f"/v1/users/{user}").status for w in (paused, other)) == [
        200,
        421,
    ]

    for worker in (paused, other):
        worker.run("admin", "rename", first_ids[0], worker.folder.name)
        until(lambda w=worker: replica.client.segments()["segments"][0]["name"] == w.folder.name)


@pytest.mark.long
def test_raising_the_partition_count_gives_nobody_a_second_home(daemons, kafka_address):
    topics = Topics(kafka_address, partitions=2)
    workers = [daemons(topics).start(), daemons(topics).start()]
    replica = daemons(topics, command="serve").start()
    (load := Load(topics, users=3000, partitions=2)).fill()
    admin = KafkaAdminClient(bootstrap_servers=kafka_address)
    admin.create_partitions({topics.profiles: 5, topics.memberships: 3})
    admin.close()
    until(lambda: sum(len(worker.client.status()["lag"]) for worker in workers) == 7, every=0.5)
    again = Load(topics, users=3000, partitions=5)
    again.expected, again.pool = load.expected, load.pool[::-1]
    again.send(range(2000), erasures=0.2)
    again.start(), again.stop()
    workers[1].client.refine()
    again.verify(workers, replica)
    homes = {(message.key(), message.partition()) for message in topics.read(topics.memberships)}
    assert len(homes) == len(dict(homes))


@pytest.mark.long
def test_three_workers_cost_what_one_does(daemons, kafka_address):
    levels, costs = msnbc()[:150_000], []
    schema = {"levels": [0, 1, 2, 3, 4], "topics": [f"t{t}" for t in range(17)]}
    for size in (1, 3):
        topics = Topics(kafka_address)
        workers = [
            daemons(topics, schema=schema, model={"segments": 12}).start(wait=None)
            for _ in range(size)
        ]
        share(workers)
        topics.send(profiles(levels))
        workers[-1].client.refine()
        [worker.settled() for worker in workers]
        published = topics.last_values()
        costs.append(
            cost(
                levels,
                np.array([published[f"u{n}"]["segments"][0]["id"] for n in range(len(levels))]),
            )
        )
        [worker.kill() for worker in workers]
    assert costs[1] <= 1.01 * costs[0]
