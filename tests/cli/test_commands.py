"""The commands, as real processes."""

import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tests.support.daemons import Daemon, cordstream, profiles, schema_section
from tests.support.data import MSNBC, cost, msnbc, planted, public_file

LEVELS, _ = planted(600, 10, 3)
ODD_IDS = ["=1+1", "-2", "@x", " +1", "a,b;=1", "007", "7", "\x1b[31m"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("fitted"), schema=schema_section(10))
    rows = [*profiles(LEVELS), *({"user": user, "levels": {}} for user in ODD_IDS)]
    (daemon.folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    daemon.run("fit", daemon.folder / "in.jsonl", "--segments", 3)
    return daemon


def exported(state):
    lines = cordstream("export", "--state", state).stdout.splitlines()
    return {message["user"]: message for message in map(json.loads, lines)}


@pytest.mark.parametrize(
    ("max_entries", "most"), [(None, 1.44), pytest.param(4096, 1.45, marks=pytest.mark.long)]
)
def test_fit_msnbc(tmp_path, monkeypatch, max_entries, most):
    monkeypatch.setenv("CORDSTREAM_EVENTS__MAX_VIEWS", "0")  # the plain table of levels
    monkeypatch.setenv("CORDSTREAM_MODEL__WEIGHTING", "equal")
    if max_entries:
        monkeypatch.setenv("CORDSTREAM_SUMMARY__MAX_ENTRIES", str(max_entries))
    arguments = ["fit", public_file(MSNBC), "--segments", 12, "--state", tmp_path, "--json"]
    result = json.loads(cordstream(*arguments).stdout)
    rows = csv.reader(
        io.StringIO(cordstream("export", "--format", "csv", "--state", tmp_path).stdout)
    )
    users, firsts = np.array([(int(row[0]), int(row[2])) for row in list(rows)[1:]]).T
    assert sorted(users) == list(range(1, 989_819))
    assert cost(msnbc()[users - 1], firsts) == pytest.approx(result["cost"], abs=1e-4)
    assert result["cost"] <= most
    assert np.bincount(firsts)[1:].tolist() == [segment["users"] for segment in result["segments"]]
    assert (len(set(firsts)), np.bincount(firsts).max() < 0.25 * len(users)) == (12, True)
    assert "no id column" in cordstream(*arguments, check=2).stderr


def test_the_same_file_and_seed_give_the_same_memberships(fitted, tmp_path):
    cordstream(
        "fit",
        fitted.folder / "in.jsonl",
        "--segments",
        3,
        "--config",
        fitted.config,
        "--state",
        tmp_path,
    )
    assert exported(tmp_path) == exported(fitted.state)


def test_a_fit_that_fails_stores_nothing(fitted, tmp_path):
    (file := tmp_path / "bad.jsonl").write_text(
        '{"user": "new", "levels": {}}\n' * 300_000 + "{\n" * 300_001
    )
    assert "unreadable" in fitted.run("fit", file, check=2).stderr
    assert "no user new" in fitted.run("lookup", "new", check=1).stderr


def test_run_continues_from_a_fit_and_every_interface_agrees(fitted):
    expected = exported(fitted.state)
    assert (
        json.loads(cordstream("--state", fitted.state, "status", "--json").stdout)["users"] == 608
    )
    with fitted.start():
        assert fitted.client.lookup_many(expected) == list(expected.values())
        for user in ("u1", "007", "\x1b[31m"):
            assert json.loads(fitted.run("lookup", user, "--json").stdout) == expected[user]
        assert "\x1b" not in fitted.run("lookup", "\x1b[31m", "--explain").stdout
        assert json.loads(fitted.run("segments", "--json").stdout) == fitted.client.segments()
        assert "worker, ready" in fitted.run("status").stdout
        assert "birth 1" in fitted.run("admin", "models").stdout
        assert "already using" in fitted.run("run", "--listen", "127.0.0.1:0", check=1).stderr
        other = ["--config", fitted.config, "--state", fitted.folder / "other"]
        assert "Address already in use" in cordstream("run", *other, check=1).stderr
    assert "no daemon is running" in fitted.run("admin", "refine", check=1).stderr


def test_tables_export_the_same_and_no_cell_is_a_formula(fitted, tmp_path):
    expected = {
        u: (m["segments"][0]["id"], m["segments"][1]["weight"])
        for u, m in exported(fitted.state).items()
    }
    rows = list(csv.DictReader(io.StringIO(fitted.run("export", "--format", "csv").stdout)))
    assert not any(row["user"].lstrip().startswith(tuple("=+-@")) for row in rows)
    assert {
        r["user"].removeprefix("'"): (int(r["segment_1"]), float(r["weight_2"])) for r in rows
    } == expected
    fitted.run("export", "--format", "sqlite", "-o", tmp_path / "out.db")
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        rows = database.execute(
            "SELECT user, segment_1, weight_2, tier_1 FROM memberships"
        ).fetchall()
    assert {user: (first, weight) for user, first, weight, _ in rows} == expected
    assert {tier for *_, tier in rows} == {1, 2, 3, 4, 5}
    assert "exists" in fitted.run("export", "-o", tmp_path / "out.db", check=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status"], "there is no state"),
        (["run"], "no [schema]"),
        (["serve"], "needs a [kafka] section"),
        (["fit", "missing.csv"], "missing.csv"),
        (["fit", "x", "--segments", "0"], "a number from 1 to 256"),
        (["demo", "--duration", "5"], "with a unit"),
        (["demo", "--listen", "nowhere"], "HOST:PORT"),
        (["run", "--config", "missing.toml"], "cannot read the config"),
    ],
)
def test_a_mistake_exits_2_and_leaves_nothing(tmp_path, arguments, message):
    assert message in cordstream(*arguments, check=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_demo(tmp_path):
    done = cordstream("demo", "--duration", "2s", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert "curl http://127.0.0.1:" in done.stdout
    assert "football" in done.stdout


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        (
            "cordstream.daemon.service, cordstream.cluster.worker, cordstream.web.app",
            "sklearn",
        ),
        ("cordstream.cli.main", "numpy"),
    ],
)
def test_heavy_libraries_stay_unloaded(modules, heavy):
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit({heavy!r} in sys.modules)"],
        check=True,
    )
