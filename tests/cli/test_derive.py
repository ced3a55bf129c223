import json

import pytest
from click.testing import CliRunner

from cordstream.cli.main import cli
from cordstream.schema.errors import InputError

CLICKS = "user,url,ts\n007,/news/1,1700000000\n007,/news/2,1700000001\n7,/art,1700000002\n"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def derive(content):
    return CliRunner().invoke(cli, ["derive", "-"], content, catch_exceptions=False)


def test_messages_go_to_stdout_and_the_account_to_stderr():
    result = derive(CLICKS + "8,/art,soon\n")
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"user": "007", "levels": {"news": "medium"}, "ts": 1_700_000_001_000},
        {"user": "7", "levels": {"art": "little"}, "ts": 1_700_000_002_000},
    ]
    assert "1 of 4 events are unreadable\n  line 5: the time 'soon'" in result.stderr


def test_its_messages_are_read_back_without_a_config():
    messages = derive(CLICKS).stdout
    assert derive(messages).stdout == messages


def test_a_mostly_unreadable_file_is_refused():
    with pytest.raises(InputError, match="stdin: 4 of 7 events are unreadable"):
        derive(CLICKS + "8,/art,soon\n" * 4)
