"""The mirror, between a real broker and real Redis servers."""

import time
from contextlib import ExitStack, closing

import trustme
import urllib3

from cordstream.config.sections import MirrorSettings
from cordstream.mirror.places import Place, Places
from cordstream.mirror.store import Store
from tests.support.daemons import profiles, until
from tests.support.data import planted
from tests.support.kafka import Topics, agree
from tests.support.stores import Mirror, Server, cluster, contents


def started(daemons, topics, **sections):
    daemon = daemons(topics, **sections).start()
    daemon.client.send([*profiles(planted(600, 10, 3)[0]), {"user": "{a}é", "levels": {}}])
    daemon.client.refine()
    daemon.client.put_audience("fans", "t0 > no")
    return daemon


def assert_mirrored(daemon, servers, **options):
    users = daemon.settled()["users"]

    def equal():
        found = contents(servers, **options) or {}
        served = daemon.client.lookup_many(found)
        return len(found) == users and all(map(agree, found.values(), served, strict=True))

    until(equal, every=0.2)


def test_a_cluster_equals_http_after_kills_of_mirrors_and_of_a_node(
    daemons, kafka_address, tmp_path
):
    daemon = started(daemons, Topics(kafka_address, session_timeout="3s"))
    with cluster(tmp_path) as servers, ExitStack() as stack:
        url = f"redis://127.0.0.1:{servers[0].port}"
        first, second = (stack.enter_context(Mirror(daemon.config, url)) for _ in range(2))
        assert_mirrored(daemon, servers)
        assert contents(servers)["u1"] == daemon.client.lookup("u1")
        for seed, victim in enumerate((first.process, servers[0]), 1):
            daemon.client.send(profiles(planted(700, 10, 3, seed)[0], start=50))
            victim.kill()
            [daemon.client.erase(f"u{10 * seed + n}") for n in range(10)]
        servers[0].start()
        assert_mirrored(daemon, servers)
        servers[1].client.flushall()
        assert_mirrored(daemon, servers)
        until(lambda: urllib3.request("GET", f"http://{second.address}/readyz").status == 200)
        metrics = urllib3.request("GET", f"http://{second.address}/metrics").data.decode()
        assert "cordstream_mirror_current 1.0" in metrics
        second.process.terminate()
        assert second.process.wait(30) == 0


def test_tls_a_password_and_a_stop_that_outlasts_tombstones(daemons, kafka_address, tmp_path):
    authority, files = trustme.CA(), {name: str(tmp_path / name) for name in ("ca", "own")}
    authority.cert_pem.write_to_path(files["ca"])
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(files["own"])
    options = [
        "--port",
        0,
        "--tls-port",
        "{port}",
        "--tls-auth-clients",
        "no",
        "--requirepass",
        "sesame",
    ]
    options += ["--tls-cert-file", files["own"], "--tls-key-file", files["own"]]
    server = Server(
        tmp_path / "redis", *options, password="sesame", ssl=True, ssl_ca_certs=files["ca"]
    )
    topics, url = (
        Topics(kafka_address, "kafka-python", format="json"),
        f"rediss://127.0.0.1:{server.port}",
    )
    topics.create(topics.memberships, cleanup_policy="compact", delete_retention_ms=4000)
    daemon = started(daemons, topics, mirror={"tls_ca": files["ca"]})
    with ExitStack() as stack:
        stack.callback(server.start().kill)
        assert "Redis refuses this account" in daemon.run("mirror", url, check=2).stderr
        daemon.configure(mirror={"password": "sesame", "prefix": "user:"})
        server.client.set("other:u1", "{}")
        with Mirror(daemon.config, url) as mirror:
            assert_mirrored(daemon, [server], prefix="user:")
            mirror.process.terminate(), mirror.process.wait(30)
        server.client.set("user:erased", "{}")  # as if Kafka had since dropped their tombstone
        time.sleep(3)
        with Mirror(daemon.config, url):
            assert_mirrored(daemon, [server], prefix="user:")
        assert server.client.get("other:u1") == b"{}"


def test_a_mirror_that_was_replaced_cannot_leave_stale_writes_unnoticed(tmp_path):
    server = Server(tmp_path / "redis").start()
    with ExitStack() as stack:
        stack.callback(server.kill)
        url = f"redis://127.0.0.1:{server.port}"
        stores = [stack.enter_context(closing(Store(url, MirrorSettings()))) for _ in range(2)]
        old, new = (store.connect() or Places(store, "p") for store in stores)
        old.claim({0: Place(5, 0, "t", "old")})
        new.claim({0: Place(5, 0, "t", "new")})
        assert new.write([[("DEL", "ann")]], {0: Place(9, 0, "t", "new")})
        assert not old.write([[("SET", "ann", "{}")]], {0: Place(6, 0, "t", "old")})
        assert not new.write([[]], new.held)
        assert new.stored(stores[1].nodes[0])[0].offset == 5
