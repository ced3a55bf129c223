"""From a fitted file to audiences, campaigns and exports, with no daemon running."""

import io
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from click.testing import CliRunner

from cordstream.cli.main import cli
from tests.support.data import LEVELS, planted


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    levels, run.groups = planted(900, 4, 3, seed=3, unknown=0.05)
    names = pd.DataFrame(levels, [f"u{n}" for n in range(900)], ["news", "=sum", "Core", "art"])
    run.table = names.map(dict(enumerate(LEVELS)).get).rename_axis("user")
    run.table.to_csv("readers.csv")
    run("fit", "readers.csv", "--segments", "3")
    return run


def test_audiences_and_campaigns(run, tmp_path):
    fans = run.table.index[run.table["news"].isin(LEVELS[3:])]
    assert run("audiences", "estimate", "news >= high").startswith(f"{len(fans)} of 900 users")
    run("audiences", "put", "fans", "news >= high", "--name", "News fans")
    assert sorted(run("audiences", "members", "fans").split()) == sorted(fans)
    (tmp_path / "seeds").write_text("\n".join(run.table.index[run.groups == 0][:80]))
    assert "Found 80 of 80" in run(
        "audiences", "put", "alike", "--seeds", "seeds", "--reach", "0.2"
    )
    run("audiences", "delete", "alike")
    assert run("audiences", "list").splitlines()[1].endswith("News fans: news >= high")

    rows = [f"{user};{ad};Impression" for user in run.table.index for ad in ("boots", "paper")]
    rows += [f"{user};paper;click" for user in fans]
    (tmp_path / "ads").write_text("\n".join(["User ID;Campaign;Kind", *rows, "u1;boots;glance"]))
    for _ in range(2):
        assert run("campaigns", "add", "ads") == f"Took {len(rows):,} outcomes, and left out 1.\n"
    report = json.loads(run("campaigns", "show", "paper", "--json"))
    assert (report["impressions"], report["audiences"][0]["rate"]) == (900, 1)
    assert "above  News fans" in run("campaigns", "show", "paper")
    assert run("campaigns", "rank", fans[0]).split()[3::2] == ["paper", "boots"]
    run("campaigns", "delete", "boots")
    assert len(run("campaigns", "list").splitlines()) == 2


def test_every_export_has_audiences_and_levels(run):
    run("audiences", "put", "fans", "news >= high")
    expected = run.table.rename(columns={"Core": "level_Core"}).sort_index().fillna("")
    fans = expected["news"].isin(LEVELS[3:]).tolist()
    (
        run("export", "--levels", "--format", "parquet"),
        run("export", "--levels", "--format", "sqlite"),
    )
    with closing(sqlite3.connect("memberships.db")) as database:
        stored = pd.read_sql("select * from memberships", database)
        names = dict(database.execute("select id, name from segments"))
    text = pd.read_csv(io.StringIO(run("export", "--levels", "--format", "csv")))
    parquet = pd.read_parquet("memberships.parquet")
    for table in (stored, text.rename(columns={"'=sum": "=sum"}), parquet):
        table = table.set_index("user").sort_index()
        assert (
            table[expected.columns].astype(object).fillna("").to_numpy().tolist()
            == expected.to_numpy().tolist()
        )
        assert [len(own) > 0 for own in table["audiences"].fillna("")] == fans
    assert parquet["segment_name_1"].tolist() == parquet["segment_1"].map(names).tolist()
    assert (pd.Timestamp.now("UTC") - parquet["last_seen"]).max() < pd.Timedelta("1h")
    line = json.loads(run("export", "--levels").splitlines()[0])
    assert line["audiences"] == ["fans"] * (line["levels"]["news"] in LEVELS[3:])
