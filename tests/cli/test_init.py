import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from cordstream.cli.main import cli
from cordstream.config import parse_config

LOG = '192.0.2.1 - - [01/Jul/1995:00:00:01 -0400] "GET /news/1 HTTP/1.0" 200 1\n'


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(content, *options):
    result = CliRunner().invoke(cli, ["init", "-", *options], content, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_a_survey():
    rows = [
        f"r{n},{['often', 'never'][n % 2]},{['red', 'blue', 'tan'][n % 3]},{n * 3.7},note {n}"
        for n in range(40)
    ]
    text = init("\n".join(["respondent,news,colour,spend,remark", *rows]))
    config = parse_config(text)
    topics = [(t.name, t.levels, t.ordered) for t in config.schema.build().topics]
    assert topics == [("news", ("never", "often"), True), ("colour", ("blue", "red", "tan"), False)]
    assert config.input.id == "respondent"
    for comment in ("left out 'spend'", "left out 'remark'", "# the order is not known"):
        assert comment in text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12))
def test_names_stay_text(noise):
    name = " ".join(f'a{noise}"] = 1 # \\u'.split())
    csv.writer(table := io.StringIO()).writerows([["id", name], ["a", name], ["b", "other"]])
    (topic,) = parse_config(init(table.getvalue().encode())).schema.build().topics
    assert (topic.name, topic.levels) == (name, (name, "other"))


def test_each_log_config_gets_a_key_of_its_own_and_a_given_one_is_not_printed():
    first, second = init(LOG), init(LOG)
    key = parse_config(first).events.key.reveal()
    assert key not in second
    Path("given.toml").write_text(first)
    assert key not in init(LOG, "--config", "given.toml")


def test_settings_are_carried_over_and_quantiles_become_edges():
    Path("given.toml").write_text("[events]\nquantiles = [0.5]\nhalf_life = '90m'")
    clicks = "user,topic,ts\n" + "".join(f"u{n},news,1700000000\n" * n for n in range(1, 11))
    events = parse_config(init(clicks, "--config", "given.toml")).events
    assert (events.edges, events.quantiles, events.half_life) == ({"news": (1, 6)}, None, 5400)


def test_a_config_in_the_folder_is_not_applied():
    Path("cordstream.toml").write_text("input.id = 'another'")
    assert json.loads(init("user,news\na,low\nb,high\n", "--json"))["input"] == {"id": "user"}


def test_sequences_and_settings_load_no_table_library():
    Path("a.seq").write_text("news art\n1 2\n")
    script = (
        "import sys; from cordstream.cli.main import cli;"
        "cli(['init', 'a.seq'], standalone_mode=False);"
        "sys.exit(bool({'pyarrow', 'pandas'} & sys.modules.keys()))"
    )
    assert b'"art",' in subprocess.check_output([sys.executable, "-c", script])
