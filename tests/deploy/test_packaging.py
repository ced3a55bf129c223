"""The image, Compose, Kubernetes and systemd files: their linters, and what runs without them."""

import json
import os
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from cordstream.config import load_config, parse_config
from tests.support.daemons import Daemon, until
from tests.support.data import ROOT
from tests.support.kafka import Topics
from tests.support.programs import program, succeed

DEPLOY = ROOT / "deploy"
COMPOSE, KUBERNETES = DEPLOY / "compose", DEPLOY / "kubernetes"
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def test_the_dockerfile_passes_hadolint():
    succeed("hadolint", ROOT / "Dockerfile")


@pytest.mark.long
@pytest.mark.timeout(600)
def test_the_trimmed_install_has_all_but_the_notebook_classes(tmp_path):
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    succeed(programs / "pip", "install", "--quiet", f"{ROOT}[fast]")
    succeed(DEPLOY / "trim-image.sh", programs.parent)
    alone = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}}
    modules = [
        ".".join(source.relative_to(ROOT).with_suffix("").parts)
        for source in (ROOT / "cordstream").glob("*/**/[!_]*.py")
        if "estimators" not in source.parts and source.stem != "protobuf"
    ]
    succeed(programs / "python", "-c", f"import {', '.join(modules)}", **alone)
    clicks = {
        "user": [f"u{n % 500}" for n in range(2000)],
        "topic": [*"abcabda"] * 285 + [*"abcde"],
    }
    pq.write_table(pa.table(clicks), tmp_path / "clicks.parquet")
    for arguments in (
        ("init", "clicks.parquet"),
        ("fit", "clicks.parquet"),
        ("export", "--format", "parquet"),
    ):
        succeed(programs / "cordstream", *arguments, **alone)
    assert pq.read_table(tmp_path / "memberships.parquet").num_rows == 500
    refused = subprocess.run([programs / "cordstream", "evaluate"], capture_output=True, **alone)
    assert b"needs scikit-learn" in refused.stderr


def test_the_images_variables_are_known_keys():
    variables = dict(re.findall(r"(CORDSTREAM_\w+)=(\S+)", DOCKERFILE))
    assert parse_config("", variables).http.listen == "0.0.0.0:8470"


def test_compose_is_valid_and_has_no_default_secrets(tmp_path):
    (empty := tmp_path / "env").touch()
    arguments = "--env-file", empty, "--file", COMPOSE / "compose.yaml", "config"
    secrets, bare = {"ADMIN_TOKEN": "a", "GRAFANA_PASSWORD": "b"}, {"PATH": os.environ["PATH"]}
    succeed("docker-compose", *arguments, env=bare | secrets)
    for name in secrets:
        command = [program("docker-compose"), *arguments]
        done = subprocess.run(command, env=bare | secrets | {name: ""}, capture_output=True)
        assert done.returncode
        assert name.encode() in done.stderr


def test_compose_mounts_files_that_exist_and_publishes_on_loopback():
    services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    sources = [mount.split(":")[0] for service in services for mount in service["volumes"]]
    assert {(COMPOSE / source).exists() for source in sources if source[0] == "."} == {True}


def test_composes_producer_feeds_a_daemon_that_passes_the_health_check(kafka_address, tmp_path):
    kafka = {f"CORDSTREAM_KAFKA__{k.upper()}": v for k, v in Topics(kafka_address).section.items()}
    kafka["CORDSTREAM_KAFKA__EVENTS"] = kafka["CORDSTREAM_KAFKA__PROFILES"] + "-clicks"
    with Daemon(tmp_path, token="t" * 20) as daemon:
        daemon.config.write_text((COMPOSE / "cordstream.toml").read_text())
        _, *check = json.loads(re.search(r"(?s)HEALTHCHECK.*?CMD (\[.*?\])\n", DOCKERFILE)[1])
        check = [sys.executable, *(part.replace("8470", str(daemon.port)) for part in check)]
        assert subprocess.run(check, capture_output=True).returncode == 1
        token = {"CORDSTREAM_HTTP__ADMIN_TOKEN": "t" * 20}
        daemon.start("--listen", f"127.0.0.1:{daemon.port}", env=kafka | token)
        assert subprocess.run(check).returncode == 0
        command = [sys.executable, COMPOSE / "producer.py"]
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ | kafka) as producer:
            try:
                until(lambda: daemon.client.status()["users"] > 2_900, every=0.3)
            finally:
                producer.kill()
        assert 2_900 < daemon.settled()["users"] <= 3_000
        assert daemon.metric('records_total{outcome="rejected"}') == 0


def test_the_manifests_match_the_kubernetes_api():
    names = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    report = succeed("kubernetes-validate", "--strict", *names, "mirror.yaml", cwd=KUBERNETES)
    assert report.count("passed") == 7


@pytest.mark.parametrize("manifest", ["workers.yaml", "replicas.yaml"])
def test_a_pod_mounts_the_tokens_that_its_config_reads(manifest, tmp_path):
    pod = next(yaml.safe_load_all((KUBERNETES / manifest).read_text()))["spec"]["template"]["spec"]
    mounts = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    for right in ("read", "write", "admin"):
        (tmp_path / right).write_text(right * 8)
    config = (KUBERNETES / "cordstream.toml").read_text().replace(mounts["tokens"], str(tmp_path))
    (tmp_path / "cordstream.toml").write_text(config)
    assert load_config(tmp_path / "cordstream.toml", {}).http.admin_token.reveal() == "admin" * 8
    assert f"WORKDIR {mounts['config']}\n" in DOCKERFILE
    assert f"VOLUME {mounts['state']}\n" in DOCKERFILE


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit, text = (
        tmp_path / "cordstream.service",
        (DEPLOY / "systemd/cordstream.service").read_text(),
    )
    unit.write_text(text.replace("/opt/cordstream/bin/cordstream", program("cordstream")))
    assert unit.name not in succeed("systemd-analyze", "verify", unit)
    succeed("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)
