"""Each public file goes from `init` to segments with no line of its config edited."""

import json
import tomllib
from contextlib import closing

import pytest
from click.testing import CliRunner

from cordstream.cli.main import cli
from cordstream.commands.definitions import (
    Refine,
)
from cordstream.config import parse_config
from cordstream.schema.errors import InputError
from tests.support.data import JOURNEY, MSNBC, public_file
from tests.support.nodes import LocalNode

HOURLY = {"refine_every": "1h"}
FILES = {  # users, topics
    MSNBC: (989_818, 17),
    JOURNEY: (2_462, 50),
    "eshop-clothing-2008.csv.gz": (24_026, 4),
    "nasa-1995-access.log": (760, 19),
    "flying-etiquette.csv": (1_040, 26),
    "StarWars.csv": (1_186, 37),
    "uci/zoo.data": (101, 17),
    "uci/car.data": (1_728, 7),
    "uci/nursery.data": (12_960, 9),
    "uci/SPECT.train": (80, 23),
    "uci/SPECT.test": (187, 23),
    "uci/post-operative.data": (90, 9),
    "uci/soybean-small.data": (47, 25),
    "uci/breast-cancer-wisconsin.data": (699, 10),
}


def run(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    assert "unreadable" not in result.stderr
    return result.stdout


def init(name, tmp_path, monkeypatch):
    path = public_file(name).absolute()
    monkeypatch.chdir(tmp_path)
    config = run("init", path, *(["--encoding", "cp1252"] if name == "StarWars.csv" else []))
    (tmp_path / "cordstream.toml").write_text(config, encoding="utf-8")
    return path, config


@pytest.mark.parametrize("name", FILES)
def test_init_then_fit(name, tmp_path, monkeypatch):
    path, config = init(name, tmp_path, monkeypatch)
    segments = json.loads(run("fit", path, "--segments", 3, "--json"))["segments"]
    users = sum(segment["users"] for segment in segments)
    assert (len(segments), users, len(parse_config(config).schema.build())) == (3, *FILES[name])


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.long] * (name in (MSNBC, JOURNEY))) for name in FILES],
)
def test_200_refinements_of_unchanged_data_publish_nothing(name, tmp_path, monkeypatch):
    path, config = init(name, tmp_path, monkeypatch)
    fitted = json.loads(run("fit", path, "--json"))["segments"]
    sections = tomllib.loads(config) | {"model": tomllib.loads(config)["model"] | HOURLY}
    with closing(LocalNode(tmp_path / "cordstream-state", **sections)) as local:
        first = local.run(Refine())["model"]  # it may merge segments of under 50 users
        assert first == 1 or (first == 2 and min(segment["users"] for segment in fitted) < 50)
        for turn in range(200):
            local.wait(3600, steps=3) if turn % 2 else local.run(Refine())
            if turn % 50 == 0:
                local.restart()
        assert local.store.model.version == first
        assert local.store.checkpoint.refinements >= 200 or local.store.users < 50


def test_the_file_that_is_not_utf8_names_the_option():
    with pytest.raises(InputError, match=r"line 1 is not utf-8.*input\.encoding.*--encoding"):
        run("init", public_file("StarWars.csv"))
