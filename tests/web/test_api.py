"""The HTTP API of a real daemon without Kafka."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgpack
import psutil
import pytest

from cordstream import Client
from cordstream.schema.errors import RequestError
from cordstream.schema.limits import MAX_BATCH, MAX_BODY_BYTES
from tests.support.daemons import Daemon, profiles, schema_section, until
from tests.support.data import planted

LEVELS, _ = planted(3000, 10, 4)
USERS = [f"u{n}" for n in range(len(LEVELS))]
MSGPACK = {"content-type": "application/msgpack", "accept": "application/msgpack"}
NDJSON = {"content-type": "application/x-ndjson"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with Daemon(folder, schema=schema_section(10), http={"workers": 2}) as daemon:
        daemon.start().client.send(profiles(LEVELS))
        daemon.client.refine()
        yield daemon
        daemon.stop()


def test_a_daemon_with_no_users_is_ready_and_says_what_it_waits_for(daemons):
    daemon = daemons().start()
    assert daemon.client.segments() == {"model": 0, "segments": []}
    assert daemon.request("GET", "/v1/map").json()["cells"] == []
    daemon.client.send(profiles(LEVELS[:1]))
    assert daemon.client.refine() == 0
    assert daemon.settled()["waiting_for"] == "users: the first model needs 50, and there are 1"
    assert daemon.client.lookup("u0", explain=True)["segments"] == []
    assert daemon.client.lookup("u0", "gam") == {}

    daemon.kill()  # what was acknowledged is durable
    assert daemon.start().client.lookup("u0")["model"] == 0


def test_single_batch_and_scored_answers_agree(api):
    many = api.client.lookup_many([*USERS, "nobody"])
    assert many.pop() is None
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(api.client.lookup, USERS[:300])) == many[:300]
    assert api.request("POST", "/v1/lookup", json={"users": USERS}).json()["results"] == many
    assert api.client.score(LEVELS[7].tolist()) == many[7] | {"user": None}
    assert api.client.score([None] * 10)["segments"] == []
    assert all(sum(s["weight"] for s in m["segments"]) == 1 for m in many)
    assert all(m["segments"][0]["weight"] >= 0.5 for m in many)


def test_segments_and_their_members_count_the_same_users(api):
    api.settled()
    memberships = dict(zip(USERS, api.client.lookup_many(USERS), strict=True))
    for segment in api.client.segments()["segments"]:
        weights = {
            u: s["weight"]
            for u, m in memberships.items()
            for s in m["segments"]
            if s["id"] == segment["id"]
        }
        firsts = {user for user, weight in weights.items() if weight > 0.5}
        assert segment["users"] == len(firsts)
        assert sum(segment["levels"]["t0"]) == pytest.approx(1, abs=1e-5)
        core = {m["user"] for m in api.client.members(segment["id"], 0.5, core=True)}
        assert core == {user for user in firsts if memberships[user]["core"]}

        listed, cursor = [], "0"
        while cursor:
            path = f"/v1/segments/{segment['id']}/members?limit=97&min_weight=0.1&cursor={cursor}"
            page = api.request("GET", path).json()
            listed, cursor = (
                listed + [(m["user"], m["weight"]) for m in page["members"]],
                page["next"],
            )
        assert sorted(listed) == sorted(pair for pair in weights.items() if pair[1] >= 0.1)


def test_ad_formats_and_explanations(api):
    first, second = api.client.lookup("u1")["segments"]
    api.request("PUT", f"/v1/segments/{first['id']}/name", json={"name": "Gardeners"})
    data = api.client.lookup("u1", "openrtb")
    assert data["segment"][0] == {
        "id": str(first["id"]),
        "name": "Gardeners",
        "value": str(first["weight"]),
    }
    assert "ext" not in data
    assert second["weight"] < 0.25
    assert api.client.lookup("u1", "gam")["cs_seg"] == [str(first["id"])]

    explained = api.client.lookup("u1", explain=True)["explain"]
    near, far = (entry["distance"] for entry in explained["distances"])
    assert first["weight"] == pytest.approx(far / (near + far), abs=1e-3)
    assert len(explained["profile"]) == 10
    assert 0 < sum(topic["margin"] for topic in explained["topics"]) < 2 * (far - near)


def test_small_map_cells_are_pooled(api):
    cells = api.request("GET", "/v1/map").json()["cells"]
    assert (len(cells), sum(cell["users"] for cell in cells)) == (144, 3000)
    assert min(cell["pool_users"] for cell in cells) >= 50


def test_deleting_an_unknown_audience_is_refused_and_harms_nothing(api):
    assert api.request("DELETE", "/v1/audiences/nobody").status == 404
    assert api.request("GET", "/readyz").status == 200


def test_each_body_format_reports_its_bad_rows_by_index(api):
    rows = [
        *profiles(LEVELS[:1]),
        {"user": "x", "levels": {"t0": "huge"}},
        7,
        *profiles(LEVELS[1:2], start=1),
    ]
    lines = "\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig")
    for body, headers in ((json.dumps(rows), {}), (lines, NDJSON), (msgpack.packb(rows), MSGPACK)):
        data = api.request("POST", "/v1/profiles", body=body, headers=headers).data
        receipt = msgpack.unpackb(data) if headers is MSGPACK else json.loads(data)
        assert (receipt["accepted"], [row["index"] for row in receipt["rejected"]]) == (2, [1, 2])


@pytest.mark.parametrize(
    ("line", "body", "headers", "status"),
    [
        ("GET /v1/users/nobody", None, {}, 404),
        ("GET /nowhere", None, {}, 404),
        ("PUT /v1/status", None, {}, 405),
        ("GET /v1/users/u1?format=xml", None, {}, 400),
        ("DELETE /v1/users/" + "x" * 513, None, {}, 422),
        ("POST /v1/score", '{"levels": [1]}', {}, 422),
        ("POST /v1/lookup", '{"users": [1]}', {}, 400),
        ("POST /v1/lookup", json.dumps({"users": ["a"] * (MAX_BATCH + 1)}), {}, 413),
        ("POST /v1/profiles", "{}", {}, 400),
        ("POST /v1/profiles", "[" * 10**6, {}, 400),
        ("POST /v1/profiles", "[" + "0," * 10**7 + "0]", {}, 413),
        ("POST /v1/profiles", "0\n" * 10**7, NDJSON, 413),
        ("POST /v1/profiles", b"\xdd\xff\xff\xff\xff", MSGPACK, 413),
        ("POST /v1/profiles", b"\x91\xdb\xff\xff\xff\xff", MSGPACK, 400),
        ("POST /v1/lookup", b"\x81\xa5users\xdd\xff\xff\xff\xff", MSGPACK, 400),
        ("POST /v1/profiles", "[]", {"content-length": str(MAX_BODY_BYTES + 1)}, 413),
        ("POST /v1/profiles", "[]", {"content-encoding": "gzip"}, 415),
        ("POST /v1/profiles", "[]", {"content-type": "text/csv"}, 415),
        ("POST /v1/models/99/pin", None, {}, 404),
        ("POST /v1/map/apply", '{"cells": [144]}', {}, 422),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors_are_problem_documents(api, line, body, headers, status):
    response = api.request(*line.split(), body=body, headers=headers | {"connection": "close"})
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status == response.json()["status"] == status
    for process in (daemon := psutil.Process(api.process.pid), *daemon.children(recursive=True)):
        assert process.memory_info().rss < 2**30


def test_metrics_add_up_over_http_processes_and_name_no_user(api):
    def lookups():
        return api.metric("lookup_duration_seconds_count")

    before = None
    while before != (before := lookups()):  # each process reports within a second
        time.sleep(1.5)
    for _ in range(40):
        with Client(api.url) as client:  # a new connection may reach either process
            client.lookup("u2999")
    until(lambda: lookups() == before + 40, timeout=10)
    assert "u2999" not in api.request("GET", "/metrics").data.decode() + api.log


def test_too_many_writes_get_429_while_lookups_go_on(daemons):
    daemon = daemons().start()
    daemon.client.send(profiles(LEVELS[:1]))
    daemon.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(40) as pool:
        writes = [
            pool.submit(daemon.request, "POST", "/v1/profiles", json=profiles(LEVELS[:1]))
            for _ in range(40)
        ]
        until(lambda: sum(write.done() for write in writes) == 8)
        assert daemon.client.lookup("u0")
        daemon.process.send_signal(signal.SIGCONT)
    answers = [
        (write.result().status, write.result().headers.get("retry-after")) for write in writes
    ]
    assert sorted(answers) == [(200, None)] * 32 + [(429, "1")] * 8


def test_lookups_that_are_answered_together_each_get_their_own_error(daemons):
    """The batching adapter must leave no request unanswered, whatever goes wrong in a batch."""
    daemon = daemons().start()
    daemon.client.send(profiles(LEVELS[:20]))
    daemon.settled()

    def statuses():
        for _ in range(20):  # clients that hang up before their answer
            with socket.create_connection(("127.0.0.1", daemon.port)) as client:
                client.sendall(b"GET /v1/users/u1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with ThreadPoolExecutor(16) as pool:
            paths = [f"/v1/users/u{n}" for n in range(40)]
            return list(
                pool.map(lambda path: daemon.request("GET", path, timeout=10).status, paths)
            )

    assert statuses() == [200] * 20 + [404] * 20
    daemon.process.send_signal(signal.SIGSTOP)  # so that it does not mend the damage
    with closing(sqlite3.connect(daemon.state / "state.db", isolation_level=None)) as database:
        database.execute("UPDATE meta SET value = '!' || value WHERE key = 'facts'")
        assert statuses() == [503] * 40
        database.execute("UPDATE meta SET value = substr(value, 2) WHERE key = 'facts'")
    assert statuses() == [200] * 20 + [404] * 20


def test_a_dead_http_process_is_replaced_and_none_outlives_the_daemon(daemons):
    daemon = daemons().start()
    parent = psutil.Process(daemon.process.pid)
    for pick in (max, min):  # the worker, then granian's own parent process
        victim = pick(parent.children(recursive=True), key=lambda process: process.pid)
        deaths = daemon.log.count("an HTTP process died")
        victim.kill()
        until(
            lambda deaths=deaths: (
                daemon.log.count("an HTTP process died") > deaths and daemon.answers("/readyz")
            )
        )
    children = parent.children(recursive=True)
    daemon.kill()
    until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children))
    with pytest.raises(RequestError, match="no answer"):
        daemon.client.lookup("u0")


def test_the_server_keeps_to_its_openapi_document(daemons, tmp_path):
    daemon = daemons(model={"map_side": 4}).start()
    daemon.client.send(profiles(LEVELS[:400]))
    daemon.client.refine()
    (tmp_path / "schemathesis.toml").write_text(
        '[dictionaries.users]\nvalues = ["u1", "u2"]\n'
        '[[operations]]\ninclude-path = "/v1/users/{id}"\n'
        'parameters = {id = {dictionary = "users", probability = 0.5}}\n'
    )
    kinds = ("status_code", "content_type", "response_schema")
    checks = ",".join(["not_a_server_error", *(f"{kind}_conformance" for kind in kinds)])
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{daemon.url}/openapi.json"]
    command += [
        "--checks",
        checks,
        "--max-examples",
        "25",
        "--seed",
        "1",
        "--phases",
        "coverage,fuzzing",
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | {"NO_COLOR": "1"}
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert "Traceback" not in daemon.log
    daemon.run("check")
