"""Each public file goes from `init` to segments with no line of its config edited."""

import json

import pytest
from click.testing import CliRunner

from cordstream.cli.main import cli
from cordstream.config import parse_config
from cordstream.schema.errors import InputError
from tests.support.data import MSNBC, public_file

FILES = {  # users, topics
    MSNBC: (989_818, 17),
    "eshop-clothing-2008.csv.gz": (24_026, 4),
    "nasa-1995-access.log": (760, 19),
    "flying-etiquette.csv": (1_040, 26),
    "StarWars.csv": (1_186, 31),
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


@pytest.mark.parametrize("name", FILES)
def test_init_then_fit(name, tmp_path, monkeypatch):
    path = public_file(name).absolute()
    monkeypatch.chdir(tmp_path)
    config = run("init", path, *(["--encoding", "cp1252"] if name == "StarWars.csv" else []))
    (tmp_path / "cordstream.toml").write_text(config, encoding="utf-8")
    segments = json.loads(run("fit", path, "--segments", 3, "--json"))["segments"]
    users = sum(segment["users"] for segment in segments)
    assert (len(segments), users, len(parse_config(config).schema.build())) == (3, *FILES[name])


def test_the_file_that_is_not_utf8_names_the_option():
    with pytest.raises(InputError, match=r"line 1 is not utf-8.*input\.encoding.*--encoding"):
        run("init", public_file("StarWars.csv"))
