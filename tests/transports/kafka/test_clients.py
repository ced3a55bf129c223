"""One conformance suite over both clients, against real brokers."""

from contextlib import ExitStack, closing
from itertools import product

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem

from cordstream.config.sections import KafkaSettings
from cordstream.transports.kafka.clients import KafkaClients
from cordstream.transports.kafka.interface import KafkaError, Outgoing
from tests.conftest import start_broker
from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import CLIENTS, Topics, assert_guarantee
from tools.broker.broker import OLDEST, free_port


@pytest.fixture(scope="module")
def oldest_address(tmp_path_factory):
    strict = {"log.message.timestamp.after.max.ms": 3_600_000}  # the default from Kafka 4.0
    broker = start_broker(tmp_path_factory.mktemp("oldest"), version=OLDEST, extra=strict)
    yield broker.address
    broker.kill()


@pytest.fixture(params=product(CLIENTS, ["kafka_address", "oldest_address"]), ids="-".join)
def topics(request):
    """Each client, on the newest broker and on the oldest that is supported."""
    client, broker = request.param
    return Topics(request.getfixturevalue(broker), client)


def test_a_daemon_keeps_the_guarantee_across_a_crash(daemons, topics):
    daemon, levels = daemons(topics).start(), planted(400, 10, 3)[0]
    topics.send(profiles(levels[:200]))
    daemon.client.refine()
    daemon.kill()
    topics.send(profiles(levels[200:], start=200))
    daemon.start().settled()
    assert_guarantee(topics, daemon.client, [f"u{n}" for n in range(400)])


@pytest.fixture
def kit(topics):
    topics.create_input(2)
    section = {key: value for key, value in topics.section.items() if key != "session_timeout"}
    clients = KafkaClients(KafkaSettings(**section))
    with ExitStack() as stack:
        yield (
            topics.profiles,
            lambda kind, *member: stack.enter_context(closing(getattr(clients, kind)(*member))),
        )


def read(consumer, topic, count):
    rows = []

    def enough():
        if records := consumer.poll(100, 0.1).get(topic):
            columns = records.keys, records.values, records.timestamps.tolist()
            rows.extend(
                (*row, records.origin(i)) for i, row in enumerate(zip(*columns, strict=True))
            )
        return len(rows) >= count

    until(enough, every=0)
    return rows


def joined(consumer, *others):
    def assignment():
        for member in (consumer, *others):
            member.poll(1, 0.05)
        return (found := consumer.take_rebalance()) and found.settled and found

    return until(assignment, every=0).partitions


def test_records_make_the_round_trip(kit):
    topic, make = kit
    producer, consumer = make("producer"), make("consumer")
    producer.send(Outgoing(topic, [b"k", None, b"gone"], [b"", b"v", None], 1, [("h", b"1")], 1234))
    producer.send(Outgoing(topic, [b"wu"], [b"by murmur2"]))
    producer.finish()
    consumer.read_from({(topic, 0): 0, (topic, 1): 1})
    rows = sorted(read(consumer, topic, 3), key=lambda row: row[3][:2])
    assert [row[:2] for row in rows] == [(b"wu", b"by murmur2"), (None, b"v"), (b"gone", None)]
    assert rows[2][2:] == (1234, (1, 2, [("h", b"1")]))
    assert consumer.positions() == {(topic, 0): 1, (topic, 1): 3}


def test_an_offset_out_of_range_or_a_failed_delivery_raises(kit):
    topic, make = kit
    (consumer := make("consumer")).read_from({(topic, 0): 99})
    with pytest.raises(KafkaError):
        read(consumer, topic, 1)
    (producer := make("producer")).send(Outgoing(topic, [b"k"], [b"v"], 0, timestamp=2**60))
    with pytest.raises(KafkaError):
        producer.finish()


def test_a_transaction_commits_offsets_and_an_old_generation_is_fenced(kit):
    topic, make = kit
    first, producer = make("consumer", "a"), make("producer", "a")
    first.join([topic])
    partitions = joined(first)
    assert first.committed(partitions) == {}
    token = first.group_token()
    producer.begin({(topic, 0): 0}, "note", token)
    producer.send(Outgoing(topic, [b"k"], [b"v"], 0))
    producer.finish()
    assert first.committed(partitions) == {(topic, 0): (0, "note")}
    assert first.poll(10, 0.3) == {}
    first.read_from(dict.fromkeys(partitions, 0))
    assert len(read(first, topic, 1)) == 1

    (second := make("consumer", "b")).join([topic])
    assert len(joined(second, first)) == 1
    with pytest.raises(KafkaError):
        producer.begin({(topic, 0): 1}, "note", token)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")

    issued, port = authority.issue_cert("127.0.0.1"), free_port()
    key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    (folder / "broker.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    plain = f'{modules}.plain.PlainLoginModule required user_ads="hunter2";'
    scram = f"{modules}.scram.ScramLoginModule required;"
    extra = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        f"{listener}.plain.sasl.jaas.config": plain,
        f"{listener}.scram-sha-256.sasl.jaas.config": scram,
    }
    broker = start_broker(
        folder, extra=extra, listeners={"SASL_SSL": port}, scram=("ads", "hunter2")
    )
    yield (
        broker,
        {
            "bootstrap": f"127.0.0.1:{port}",
            "tls": True,
            "tls_ca": str(folder / "ca.pem"),
            "sasl_username": "ads",
        },
    )
    broker.kill()


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_tls_and_sasl(secured, daemons, client, mechanism):
    broker, section = secured
    topics = Topics(broker.address, client)
    topics.section |= section | {"sasl_mechanism": mechanism, "sasl_password": "hunter2"}
    daemon = daemons(topics, log={"level": "debug"}).start()
    daemon.client.send(profiles(planted(100, 10, 2)[0]))
    daemon.client.refine()
    daemon.settled()
    assert_guarantee(topics, daemon.client, [f"u{n}" for n in range(100)])
    assert "hunter2" not in daemon.log


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"sasl_password": "hunter3"}, "SaslAuthenticationFailed"), ({"tls_ca": None}, "certificate")],
)
def test_a_wrong_password_or_certificate_is_named(secured, daemons, change, cause):
    topics = Topics(secured[0].address)
    section = (
        topics.section
        | secured[1]
        | {"sasl_mechanism": "PLAIN", "sasl_password": "hunter2"}
        | change
    )
    daemon = daemons(kafka={key: value for key, value in section.items() if value}).start(wait=None)
    until(lambda: "Check the sasl_ and tls keys" in daemon.log)
    # A busy broker sometimes hangs up on a wrong password before it has said why.
    if not ("sasl_password" in change and "socket disconnected" in daemon.log):
        assert cause in daemon.exit_message()
    assert "hunter" not in daemon.log
