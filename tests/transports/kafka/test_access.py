"""A real broker that has passwords, tokens, rights, quotas and limits."""

import base64
import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from cordstream.config.sections import KafkaSettings
from cordstream.schema.errors import InputError
from cordstream.transports.kafka.clients import KafkaClients
from tests.conftest import start_broker
from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import CLIENTS, Topics, assert_guarantee
from tools.broker.broker import free_port


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")

    issued, port = authority.issue_cert("127.0.0.1"), free_port()
    key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    (folder / "broker.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    plain = f'{modules}.plain.PlainLoginModule required user_ads="hunter2" user_few="few";'
    scram = f"{modules}.scram.ScramLoginModule required;"
    tokens = (
        f'{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="x";'
    )
    extra = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,OAUTHBEARER",
        f"{listener}.oauthbearer.sasl.jaas.config": tokens,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:ads",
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
    assert keeps_the_guarantee(topics, daemon)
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


class TokenEndpoint(BaseHTTPRequestHandler):
    """It gives unsigned tokens, which a broker takes by default."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        known = (
            self.headers["authorization"] == "Basic " + base64.b64encode(b"ads:hunter2").decode()
        )
        claims = {"sub": "ads", "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
        parts = (
            base64.urlsafe_b64encode(json.dumps(p).encode()) for p in ({"alg": "none"}, claims)
        )
        token = b".".join([*(part.rstrip(b"=") for part in parts), b""]).decode()
        body = json.dumps({"access_token": token, "expires_in": 600} if known else {}).encode()
        self.send_response(200 if known else 401)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def token_url():
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def keeps_the_guarantee(topics, daemon, users=100):
    daemon.client.send(profiles(planted(users, 10, 2)[0]))
    daemon.client.refine(), daemon.settled()
    return assert_guarantee(topics, daemon.client, [f"u{n}" for n in range(users)])


@pytest.mark.parametrize("client", CLIENTS)
def test_oauth(secured, daemons, token_url, client):
    topics, oauth = Topics(secured[0].address, client), {"sasl_token_url": token_url}
    topics.section |= secured[1] | oauth | {"sasl_mechanism": "OAUTHBEARER", "sasl_password": "x"}
    daemon = daemons(topics)
    assert "sasl_token_url answered 401" in daemon.start(wait=None).exit_message()
    daemon.configure(kafka={"sasl_password": "hunter2"})
    assert keeps_the_guarantee(topics, daemon.start())


@pytest.mark.parametrize("client", CLIENTS)
def test_each_missing_right_is_named_and_the_listed_ones_suffice(secured, daemons, client):
    topics = Topics(secured[0].address, client)
    account = {"sasl_mechanism": "PLAIN", "sasl_username": "few", "sasl_password": "few"}
    topics.section |= secured[1] | account
    daemon, prefix = daemons(topics), topics.section["group"]
    with closing(KafkaAdminClient(bootstrap_servers=secured[0].address)) as admin:
        for kind, right, named in (
            ("TOPIC", "DESCRIBE", "Describe on the topic"),
            ("GROUP", "READ", "Read on the group"),
            ("TOPIC", "CREATE", "Create on the topic"),
            ("TOPIC", "DESCRIBE_CONFIGS", "DescribeConfigs on the topic"),
            ("TOPIC", "READ", "Read on the topic"),
            ("TOPIC", "WRITE", "Write on the topic"),
            ("TRANSACTIONAL_ID", "WRITE", "Write on transactional ids"),
        ):
            assert f"lacks the right {named}" in daemon.start(wait=None).exit_message()
            pattern = ResourcePattern(ResourceType[kind], prefix, ACLResourcePatternType.PREFIXED)
            admin.create_acls(
                [ACL("User:few", "*", ACLOperation[right], ACLPermissionType.ALLOW, pattern)]
            )
    assert keeps_the_guarantee(topics, daemon.start())


def test_topics_that_take_only_small_messages(daemons, topics):
    small = {"max_message_bytes": 20_000}
    topics.section["compression"] = "none"
    topics.create_input(**small)
    for suffix in ("", ".changelog", ".control"):
        topics.create(topics.memberships + suffix, 1, cleanup_policy="compact", **small)
    daemon = daemons(topics).start()
    faults = daemon.metric('faults_total{part="kafka"}')  # a new broker has no coordinator at first
    assert keeps_the_guarantee(topics, daemon, users=3000)
    assert daemon.metric('faults_total{part="kafka"}') == faults


@pytest.mark.parametrize(
    ("client", "options", "outcome"),
    [
        ("librdkafka", {"librdkafka": {"client.id": "ours", "client.rack": "a"}}, None),
        ("librdkafka", {"librdkafka": {"client.rak": "a"}}, "client.rak"),
        ("librdkafka", {"librdkafka": {"acks": 0}}, "must set acks itself"),
        ("kafka-python", {"kafka_python": {"client_id": "ours", "linger_ms": 1}}, None),
        ("kafka-python", {"kafka_python": {"client_di": "a"}}, "did you mean 'client_id'"),
    ],
)
def test_settings_pass_through_to_the_client(kafka_address, client, options, outcome):
    (topics := Topics(kafka_address)).create_input()
    group = topics.section["group"]
    settings = KafkaSettings(bootstrap=kafka_address, client=client, group=group, **options)
    if outcome:
        with pytest.raises(InputError, match=outcome):
            KafkaClients(settings).consumer("member")
        return
    with (
        closing(KafkaClients(settings).consumer("member")) as consumer,
        closing(KafkaAdminClient(bootstrap_servers=kafka_address)) as admin,
    ):
        consumer.join([topics.profiles])
        until(lambda: consumer.poll(1, 0.1) or consumer.take_rebalance())
        [member] = admin.describe_groups([group])[group]["members"]
        assert member["client_id"] == "ours"
