"""The alerts and Grafana's queries, in a real Prometheus that scrapes a real daemon."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import urllib3
import yaml

from tests.support.daemons import profiles, until
from tests.support.data import ROOT, planted
from tests.support.kafka import Topics
from tests.support.programs import program, succeed
from tools.broker.broker import free_port

FOLDER = ROOT / "deploy" / "prometheus"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "deploy" / "grafana" / "cordstream.json").read_text())["panels"]
SELECTOR = re.compile(r"\b(?:cordstream_\w+|up(?=\{))(?:\{[^}]*\})?")
LOOKUPS = 60


def test_the_config_and_the_alerts_pass_promtool():
    succeed("promtool", "check", "config", FOLDER / "prometheus.yml")
    succeed("promtool", "test", "rules", FOLDER / "alerts_test.yml")
    succeed("promtool", "test", "rules", FOLDER / "mirror_alerts_test.yml")


def test_every_alert_has_a_unit_test_a_remedy_and_a_row_in_the_manual():
    names = {rule["alert"] for rule in RULES if rule["annotations"]["remedy"]}
    for path in (FOLDER / "alerts_test.yml", ROOT / "docs" / "monitoring.md"):
        assert set(re.findall(r"\bCordstream[A-Z]\w+", path.read_text())) == names


@contextmanager
def prometheus(folder, port):
    """The shipped config, but quick, and aimed at `port`. Gives a way to call its API."""
    config = (FOLDER / "prometheus.yml").read_text().replace("15s", "250ms")
    (folder / "prometheus.yml").write_text(config.replace("cordstream:8470", f"127.0.0.1:{port}"))
    shutil.copy(FOLDER / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"

    def call(path, **fields):
        try:
            answer = urllib3.request("GET", f"http://{address}/api/v1/{path}", fields=fields)
        except urllib3.exceptions.HTTPError:
            return {}
        assert answer.status in (200, 503), answer.data
        return answer.json()["data"] if answer.status == 200 else {}

    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"
    command = [program("prometheus"), *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield call
        finally:
            process.kill()


def test_every_query_finds_data_from_a_worker_with_two_http_processes(
    daemons, kafka_address, tmp_path
):
    daemon = daemons(Topics(kafka_address), http={"workers": 2})
    with prometheus(tmp_path, daemon.port) as call:

        def values(query):
            query = query.replace("$job", "cordstream").replace("$__rate_interval", "5m")
            return [row["value"][1] for row in call("query", query=query).get("result", [])]

        daemon.start()
        until(lambda: values("cordstream_ready == 1"))
        daemon.request("POST", "/v1/profiles", json=profiles(planted(1000, 10, 3)[0]))
        daemon.settled()
        daemon.request("POST", "/v1/refine")
        for n in range(LOOKUPS):  # a connection each, so that both processes get some
            daemon.request("GET", f"/v1/users/u{n}", headers={"connection": "close"})
        until(lambda: values("cordstream_lookup_duration_seconds_count") == [str(LOOKUPS)])
        succeed(
            "promtool", "check", "metrics", input=daemon.request("GET", "/metrics").data.decode()
        )

        for query in (target["expr"] for panel in PANELS for target in panel["targets"]):
            assert set(values(query)) - {"NaN"}, query
        # An alert that is not firing gives nothing, and so would one on a misspelt series.
        for selector in {found for rule in RULES for found in SELECTOR.findall(rule["expr"])}:
            assert values(selector), selector
        [group] = call("rules")["groups"]
        assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(RULES)
        assert not values('ALERTS{alertstate="firing"}')
