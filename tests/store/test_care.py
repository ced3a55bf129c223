"""Checking, backing up, restoring, and opening what earlier versions stored."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cordstream.commands.definitions import (
    Refine,
)
from cordstream.store import Reader
from cordstream.store.checking import problems
from tests.support.daemons import cordstream, profiles
from tests.support.data import planted
from tests.support.nodes import ids_in_files

LEVELS, _ = planted(2000, 10, 3)
USERS = [f"user{n:06}" for n in range(len(LEVELS))]
FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def stopped(local):
    local.put(USERS, LEVELS)
    local.run(Refine())
    local.close()
    return local.folder


def change(folder, statement):
    with closing(sqlite3.connect(folder / "state.db")) as database, database:
        database.execute(statement)


def test_a_restore_does_not_undo_erasures(daemons, tmp_path):
    daemon, backup = daemons().start(), tmp_path / "backup.db"
    daemon.client.send(
        [row | {"user": user} for user, row in zip(USERS, profiles(LEVELS), strict=True)]
    )
    daemon.client.refine()
    before = daemon.client.lookup_many(USERS)
    daemon.run("backup", backup)
    assert backup.stat().st_mode & 0o077 == 0
    daemon.client.erase(USERS[0]), daemon.client.erase(USERS[1]), daemon.client.suppress(USERS[2])
    daemon.client.send([{"user": USERS[1], "levels": {}}, {"user": "later", "levels": {}}])
    assert "already using" in daemon.run("restore", backup, check=1).stderr
    daemon.kill()

    assert "3 later erasures" in daemon.run("restore", backup).stdout
    assert ids_in_files(daemon.state, "user") == set(USERS[3:])
    daemon.start().client.send([{"user": USERS[2], "levels": {}}])
    assert daemon.client.lookup_many([*USERS, "later"]) == [None] * 3 + before[3:] + [None]


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("DELETE FROM pages WHERE address = 0", "differ from the sum of their users"),
        ("UPDATE pages SET ids = CAST(upper(ids) AS BLOB)", "an id does not match"),
        ("UPDATE pages SET ids = x'' WHERE address = 0", "records and ids do not match"),
        ("UPDATE blobs SET data = x'00' WHERE name = 'summary'", "SavedSummary is damaged"),
        ("DELETE FROM blobs WHERE name = 'census/0'", "counts of users by segment"),
        ("DELETE FROM models", "model 1 is missing"),
    ],
)
def test_check_finds_damage(stopped, statement, problem):
    change(stopped, statement)
    with Reader(stopped) as state:
        found = problems(state)
    assert problem in "; ".join(found)


def test_a_damaged_state_is_explained_and_left_alone(stopped, tmp_path):
    cordstream("backup", backup := tmp_path / "backup.db", "--state", stopped)
    (stopped / "state.db").write_bytes(garbage := b"garbage " * 1000)
    for command in ("run", "check", "status"):
        assert "`cordstream restore`" in cordstream(command, "--state", stopped, check=1).stderr
    assert (
        "not a sound backup" in cordstream("restore", __file__, "--state", stopped, check=2).stderr
    )
    assert "--force" in cordstream("restore", backup, "--state", stopped, check=1).stderr
    assert (stopped / "state.db").read_bytes() == garbage
    cordstream("restore", backup, "--force", "--state", stopped)
    cordstream("check", "--state", stopped)


def test_a_newer_format_is_refused(stopped):
    change(stopped, "PRAGMA user_version = 3")
    assert "from a newer cordstream" in cordstream("run", "--state", stopped, check=1).stderr


def test_format_1_opens_whole(daemons):
    """The file holds two models, a name, erasures and unfolded changes."""
    expected = json.loads((FORMATS / "1.json").read_text())
    daemon = daemons(schema=expected["schema"])
    daemon.state.mkdir()
    (daemon.state / "state.db").write_bytes(gzip.decompress((FORMATS / "1.db.gz").read_bytes()))
    daemon.run("check")
    daemon.start().client.send([{"user": "objector", "levels": {}}])
    assert daemon.settled()["summary"]["users"] == sum(map(bool, expected["users"].values()))
    assert daemon.client.lookup_many(expected["users"]) == list(expected["users"].values())
    assert [s["name"] for s in daemon.client.segments()["segments"]] == expected["names"]
    assert daemon.request("POST", "/v1/models/1/pin").json() == {"model": 3}
    daemon.run("check")
