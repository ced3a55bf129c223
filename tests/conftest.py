import itertools
import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemons import Daemon, profiles, schema_section
from tests.support.data import LEVELS, missing, planted
from tests.support.kafka import CLIENTS, Topics
from tests.support.nodes import LocalNode
from tools.broker.broker import Broker, missing_tools

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def start_broker(folder, **options):
    if absent := missing_tools():
        missing(f"the Kafka tests need Java 25 and Maven; not found: {', '.join(absent)}")
    # Java's optimising compiler would cost more time than it saves in a short life.
    broker = Broker(folder, java_options=["-XX:TieredStopAtLevel=1"], **options)
    broker.start()
    return broker


@pytest.fixture(scope="session")
def kafka_address(tmp_path_factory):
    """A real broker: the one at CORDSTREAM_TEST_KAFKA, or else a new one."""
    if address := os.environ.get("CORDSTREAM_TEST_KAFKA"):
        yield address
        return
    broker = start_broker(tmp_path_factory.mktemp("kafka"))
    yield broker.address
    broker.kill()


@pytest.fixture(params=CLIENTS)
def topics(request, kafka_address):
    """Fresh topic names, once for each client."""
    return Topics(kafka_address, request.param)


@pytest.fixture
def daemons(tmp_path):
    """Makes daemons, each in a folder of its own, and kills them afterwards."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def make(topics=None, **sections):
            defaults = {"schema": schema_section(10)} | (
                {"kafka": topics.section} if topics else {}
            )
            folder = tmp_path / f"daemon-{next(numbers)}"
            return stack.enter_context(Daemon(folder, **defaults | sections))

        yield make


@pytest.fixture
def local(tmp_path):
    (folder := tmp_path / "state").mkdir()
    with closing(LocalNode(folder)) as node:
        yield node


@pytest.fixture
def url(daemons):
    """For the manual's examples: a daemon with the getting-started schema and a model."""
    daemon = daemons(schema={"levels": LEVELS, "topics": ["news", "sports", "weather"]}).start()
    daemon.client.send(profiles(planted(500, 3, 3, noise=0.1)[0]))
    daemon.client.refine()
    return daemon.url


@pytest.fixture
def config_file(daemons, kafka_address):
    """For the manual's examples: a config with that schema, and a real broker."""
    schema = {"levels": LEVELS, "topics": ["news", "sports", "weather"]}
    return daemons(Topics(kafka_address), schema=schema).config
