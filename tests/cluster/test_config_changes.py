"""A config that reaches the workers one at a time loses nothing."""

from tests.cluster.test_workers import share
from tests.support.daemons import until
from tests.support.data import scaled_levels
from tests.support.kafka import Topics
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
    assert "the same kafka.events" in second.exit_message()
    share([first])
    until(lambda: first.settled()["users"] == 200)
    assert readers.stored_levels(first.client) == scaled_levels(readers.counts).tolist()
