"""A config that reaches the workers one at a time loses nothing."""

import shutil

from tests.cluster.test_formats import stored
from tests.cluster.test_workers import share
from tests.support.daemons import profiles, until
from tests.support.data import planted, scaled_levels
from tests.support.kafka import Topics, assert_guarantee
from tests.support.readers import Readers, with_clicks


def test_turning_clicks_on_by_rolling_restart(daemons, kafka_address):
    topics, readers = Topics(kafka_address), Readers(200)
    first, second = daemons(topics).start(), daemons(topics).start()
    share([first, second])
    first.stop()
    first.configure(**with_clicks(topics))
    first.start()
    share([first, second])
    readers.click(topics)
    expected = dict(zip(readers.ids, scaled_levels(readers.counts).tolist(), strict=True))
    until(lambda: stored(first) | stored(second) == expected)
    assert second.settled()["users"] > 50


def test_renaming_adding_and_removing_topics_with_traffic_between_the_restarts(
    daemons, kafka_address
):
    topics, expected = Topics(kafka_address), {}
    workers = [daemons(topics).start(wait=None) for _ in range(2)]
    replica, names = daemons(topics, command="serve").start(), [f"t{t}" for t in range(10)]

    def traffic(names):
        share(workers)
        rows = planted(200, len(names), 3, seed=len(expected))[0].tolist()
        users = {f"u{n}": row for n, row in enumerate(rows, len(expected))}
        topics.produce(
            topics.profiles,
            *((u, {"levels": dict(zip(names, row, strict=True))}) for u, row in users.items()),
        )
        expected.update({user: [*row, 0][:11] for user, row in users.items()})

    def restart(daemon, topics, wipe=False):
        daemon.stop(), daemon.configure(schema={"topics": topics})
        if wipe:
            shutil.rmtree(daemon.state)
        daemon.start()

    traffic(names)
    workers[0].client.refine()
    renamed = ["first", *names[1:], "added"]
    restart(workers[0], [{"name": "first", "was": "t0"}, *renamed[1:]])
    traffic(names), traffic(renamed)
    until(lambda: stored(replica) == expected)  # though its config, and a worker's, are old
    assert replica.client.send([{"user": "u0", "levels": {"added": 9}}])["rejected"][0][
        "error"
    ].startswith("unknown level")

    restart(workers[1], renamed, wipe=True)  # with no `was`
    traffic(names)
    restart(workers[0], renamed[:-1])
    restart(workers[0], [*renamed[:-1], {"name": "added", "levels": ["no", "yes"]}])
    restart(replica, workers[0].sections["schema"]["topics"], wipe=True)
    share(workers)
    replica.client.refine(), [daemon.settled() for daemon in (*workers, *workers, replica)]
    expected = {user: [*row[:10], 0] for user, row in expected.items()}
    assert stored(replica) == stored(workers[0]) | stored(workers[1]) == expected
    assert_guarantee(topics, replica.client, expected)
    assert not list(topics.read(f"{topics.memberships}.dead-letters"))


def test_a_new_format_reaches_every_membership_and_the_catalogue(daemons, kafka_address):
    topics = Topics(kafka_address)
    workers = [daemons(topics).start(wait=None) for _ in range(2)]
    share(workers)
    topics.send(profiles(planted(300, 10, 3)[0]))
    workers[0].client.refine()
    for worker in workers:
        worker.stop(), worker.configure(kafka={"format": "json"}), worker.start()
    share(workers), [worker.settled() for worker in workers]
    for name, count in ((topics.memberships, 300), (f"{topics.memberships}.segments", 4)):
        last = {message.key(): message.value()[:1] for message in topics.read(name)}
        assert list(last.values()) == [b"{"] * count
