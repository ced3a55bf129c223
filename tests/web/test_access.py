import stat

import pytest
import trustme

from cordstream import Client
from cordstream.schema.errors import RequestError
from tests.support.daemons import until

TOKENS = {right: f"the-{right}-secret" for right in ("read", "write", "admin")}
CALLS = {"read": "GET /v1/segments", "write": "DELETE /v1/users/u", "admin": "POST /v1/refine"}


def test_other_web_pages_cannot_reach_a_loopback_daemon(daemons):
    daemon = daemons().start()

    def status(line, **headers):
        return daemon.request(*line.split(), headers=headers).status

    for line in CALLS.values():
        assert status(line, origin=daemon.url) < 300
        assert status(line, host=f"localhost:{daemon.port}") < 300
        assert status(line, origin="http://evil.example") == 403
        assert status(line, origin="null") == 403
        assert status(line, origin="http://127.0.0.1:1") == 403
        assert status(line, host="evil.example", origin="http://evil.example") == 403
        assert status(line, host="127.0.0.1.evil.example") == 403
        assert status(line, **{"sec-fetch-site": "cross-site"}) == 403
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode)
        for path in [daemon.state, *daemon.state.iterdir()]
    }
    assert "state.db-wal" in modes
    assert not any(mode & 0o077 for mode in modes.values())


def test_another_address_needs_tokens(daemons):
    assert "needs tokens" in daemons().run("run", "--listen", "0.0.0.0:0", check=2).stderr


def test_each_token_grants_its_own_right_and_is_never_shown(daemons, tmp_path):
    (file := tmp_path / "token").write_text(TOKENS["admin"] + "\n")
    http = {"read_token": TOKENS["read"], "admin_token_file": str(file)}
    daemon = daemons(http=http, log={"level": "debug"})
    daemon.start(env={"CORDSTREAM_HTTP__WRITE_TOKEN": TOKENS["write"]})
    for needed, line in CALLS.items():
        assert daemon.request(*line.split()).headers["www-authenticate"] == "Bearer"
        for held, token in [*TOKENS.items(), (None, "the-read-secre"), (None, "")]:
            status = daemon.request(
                *line.split(), headers={"authorization": f"Bearer {token}"}
            ).status
            assert status in (
                (200, 204) if held in (needed, "admin") else (403,) if held else (401,)
            )
    shown = (
        daemon.log
        + daemon.run("status", "--json").stdout
        + daemon.request("GET", "/metrics").data.decode()
    )
    assert "secret" not in shown


def test_tls(daemons, tmp_path):
    authority, names = (
        trustme.CA(),
        {name: tmp_path / name for name in ("ca", "certificate", "key")},
    )
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(names["ca"])
    issued.cert_chain_pems[0].write_to_path(names["certificate"])
    issued.private_key_pem.write_to_path(names["key"])
    daemon = daemons(
        http={"tls_certificate": str(names["certificate"]), "tls_key": str(names["key"])}
    )
    daemon.start(wait=None)
    until(lambda: "listening" in daemon.log)
    url = daemon.url.replace("http:", "https:")
    assert Client(url, ca_file=str(names["ca"])).status()["users"] == 0
    for client in (Client(url), daemon.client):
        with pytest.raises(RequestError, match="no answer"):
            client.lookup("u")
