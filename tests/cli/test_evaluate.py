import json
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cordstream import Cord
from cordstream.cli.main import cli
from cordstream.schema.errors import InputError
from tests.estimators.states import fill
from tests.support.data import LEVELS, cost, planted, schema_of

X, GROUPS = planted(900, 10, 3)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [["user", *schema_of(10).names, "kind"]]
    rows += [[f"u{n}", *np.take(LEVELS, X[n]), "abc"[GROUPS[n]]] for n in range(len(X))]
    Path("table.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    Path("labels.csv").write_text("".join(f"{row[0]},{row[-1]}\n" for row in rows[:600]))


@pytest.fixture
def model():
    """Of two segments, where a new fit would find three."""
    fitted = Cord(2, levels=schema_of(10), random_state=0).fit(X)
    fitted.seed_state("state")
    fill(Path("state"), X)
    return fitted


def run(*arguments, stdin=None):
    return CliRunner().invoke(cli, ["evaluate", *arguments], stdin, catch_exceptions=False)


def found(*arguments, stdin=None):
    return json.loads(run(*arguments, "--json", stdin=stdin).stdout)


def test_a_file_is_fitted_and_judged_against_its_column_of_labels():
    result = found("-", "--labels", "kind", stdin=Path("table.csv").read_bytes())
    assert (result["segments"], result["before"]["users"], result["before"]["ari"]) == (3, 900, 1)
    assert result["before"]["cost"] == pytest.approx(cost(X, GROUPS))
    assert result["after"]["users"] == round(900 * (1 - result["knocked_out"]))
    assert found("table.csv", "--segments", "5")["segments"] == 5
    assert sorted(path.name for path in Path().iterdir()) == ["labels.csv", "table.csv"]


def test_a_state_is_judged_on_its_users_with_labels_for_some(model):
    result = found("--state", "state", "--labels", "labels.csv")["before"]
    assert result["cost"] == pytest.approx(cost(X, model.labels_))
    assert result["ari"] == pytest.approx(model.evaluate(X[:599], GROUPS[:599]).before.ari)


def test_a_states_model_is_judged_on_a_file(model):
    result = found("table.csv", "--state", "state", "--labels", "kind")
    assert result["segments"] == 2
    assert result["before"]["ari"] == pytest.approx(model.evaluate(X, GROUPS).before.ari)


def test_the_table_has_only_the_indices_that_apply_and_plots_are_written(model):
    lines = run("--state", "state", "--plots", "out").stdout.splitlines()
    rows = {line[:20].strip(): line[20:].split() for line in lines[3:]}
    assert rows["cost"][0] == f"{cost(X, model.labels_):.4f}"
    assert {"Dunn", "topographic error"} <= set(rows)
    assert "purity" not in rows
    assert [path.read_bytes()[1:4] for path in Path("out").iterdir()] == [b"PNG"] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--state nowhere", "nowhere"),
        ("--state state --segments 3", "are for fitting a FILE"),
        ("--state state --labels absent.csv", "cannot read the labels in absent.csv"),
        ("--state state --labels table.csv", "a user id and a label"),
        ("--state state --labels strangers.csv", "none of these users"),
        ("table.csv --labels knid", "knid"),
        ("table.csv --plots out", r"cordstream\[plot\]"),
    ],
)
@pytest.mark.usefixtures("model")
def test_a_mistake_is_named(arguments, message, monkeypatch):
    Path("strangers.csv").write_text("x,a\n")
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(InputError, match=message):
        run(*arguments.split())
