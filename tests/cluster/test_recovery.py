"""When Kafka loses a topic or the group's offsets, each click still counts exactly once."""

import shutil
from contextlib import closing

from kafka import KafkaAdminClient

from tests.cluster.test_formats import stored
from tests.cluster.test_workers import share
from tests.support.daemons import profiles, until
from tests.support.data import planted, scaled_levels
from tests.support.kafka import Topics, assert_guarantee, second_client_is_long
from tests.support.readers import Readers, with_clicks


def counted(topics):
    """Sections under which a click that is read twice counts twice."""
    sections = with_clicks(topics)
    sections["events"]["id"] = ""
    return sections


def expected(readers):
    return dict(zip(readers.ids, scaled_levels(readers.counts).tolist(), strict=True))


@second_client_is_long
def test_input_topics_that_are_recreated_under_a_running_daemon(daemons, topics):
    topics.section["partitions"], readers, levels = 1, Readers(60), planted(500, 10, 3)[0]
    daemon = daemons(**counted(topics)).start()
    topics.send(profiles(levels[:100]))
    readers.click(topics, range(10), partition=0)
    for role, name, refill in (
        ("input", topics.profiles, lambda: topics.send(profiles(levels[100:], start=100))),
        ("events", topics.section["events"], lambda: readers.click(topics, partition=0)),
    ):
        daemon.settled()
        topics.delete(name), topics.create(name, 1), refill()
        assert f"the {role} topic was deleted" in daemon.exit_message()
        daemon.start("--reattach")
    daemon.settled()
    assert stored(daemon) == expected(readers) | {f"u{n}": r for n, r in enumerate(levels.tolist())}


@second_client_is_long
def test_an_empty_disk_and_lost_group_offsets(daemons, topics):
    daemon, readers = daemons(**counted(topics)).start(), Readers(100)
    readers.click(topics)
    daemon.settled(), daemon.stop()
    shutil.rmtree(daemon.state)
    group = topics.section["group"]
    with closing(KafkaAdminClient(bootstrap_servers=topics.section["bootstrap"])) as admin:
        until(lambda: admin.delete_groups([group]) and not admin.list_group_offsets(group)[group])
    readers.click(topics, range(50))
    daemon.start().settled()
    assert stored(daemon) == expected(readers)


def test_every_workers_share_is_recovered_after_a_lost_changelog(daemons, kafka_address):
    topics, readers = Topics(kafka_address), Readers(200)
    workers = [daemons(**counted(topics)).start(wait=None) for _ in range(2)]
    share(workers)
    readers.click(topics)
    erased_before, erased_since, suppressed = (readers.ids[n : n + 8] for n in (0, 8, 16))
    workers[0].client.refine()
    topics.produce(topics.profiles, *((user, None) for user in erased_before))
    topics.produce(topics.profiles, *((user, {"suppress": True}) for user in suppressed))
    [worker.settled() for worker in workers * 2], [worker.kill() for worker in workers]
    topics.delete(f"{topics.memberships}.changelog")

    share([workers[0].start("--reattach")])
    topics.produce(topics.profiles, *((user, None) for user in erased_since))
    workers[0].settled()
    readers.counts[:16] = 0
    readers.click(topics, [*range(4), *range(12, 120)])
    workers[0].settled()
    workers[1].start("--reattach")
    share(workers), [worker.settled() for worker in workers * 2]
    alive = {
        user: row for user, row in expected(readers).items() if any(row) and user not in suppressed
    }
    assert stored(workers[0]) | stored(workers[1]) == alive
    assert_guarantee(topics, daemons(topics, command="serve").start().client, alive)
