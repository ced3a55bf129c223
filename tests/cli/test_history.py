"""Files of events add to a reader's history, and each event counts once."""

import json

import pandas as pd
import polars
import pytest

from cordstream import Cord, derive_profiles
from tests.support.daemons import cordstream

START = 1_700_000_000_000


def day(number, fields):
    """Thirty readers, each with three views of one topic. Two of the three look alike."""
    rows = [
        {"user": f"u{n}", "topic": f"t{n % 3}", "ts": START + number * 10**8 + min(k, 1)}
        | {"event_id": f"{number}-{n}-{k}", "day": number}
        for n in range(30)
        for k in range(3)
    ]
    return [{name: row[name] for name in ("user", "topic", "day", *fields)} for row in rows]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("fields", [("ts", "event_id"), ("ts",), ("event_id",), ()], ids=str)
def test_files_and_the_stream_add_up_and_overlaps_count_once(daemons, tmp_path, fields):
    daemon = daemons(events={"edges": [6, 7, 9, 10]}, model={"min_segment_users": 2})
    (folder := tmp_path / "days").mkdir()
    monday, tuesday = (write(folder / f"{n}.jsonl", day(n, fields)) for n in (1, 2))
    (folder / "_SUCCESS").write_text("done")
    daemon.run("fit", monday), daemon.run("fit", tuesday), daemon.run("fit", folder, monday)
    daemon.start()

    def level():
        return daemon.client.lookup("u4", explain=True)["explain"]["profile"]["t1"]

    assert level() == "little"
    overlap = day(2, fields) if fields else []  # with no id and no time, nothing tells a repeat
    assert daemon.client.send_events(overlap + day(3, fields))["rejected"] == []
    assert level() == "high"
    if "ts" in fields:
        assert daemon.client.lookup("u4", explain=True)["last_seen"] == START + 3 * 10**8 + 1


def test_files_of_profiles_are_read_as_one_but_not_with_events(tmp_path):
    files = [
        write(tmp_path / f"{n}", [{"user": u, "levels": {"a": u}} for u in ("low", "high")])
        for n in (1, 2)
    ]
    assert len(cordstream("derive", *files, cwd=tmp_path).stdout.splitlines()) == 4
    events = write(tmp_path / "events", day(1, ()))
    for order in ([files[0], events], [events, files[0]]):
        assert f"{order[1]}: holds" in cordstream("derive", *order, cwd=tmp_path, check=2).stderr


@pytest.mark.parametrize("form", [pd.DataFrame, polars.DataFrame, "file"])
def test_one_call_takes_a_frame_or_a_file_to_profiles(tmp_path, form):
    rows = [row | {"topic": [row["topic"], "news"]} for row in day(1, ("ts",))]
    table = derive_profiles(write(tmp_path / "f", rows) if form == "file" else form(rows))
    profiles = table.to_pandas().set_index("user")
    assert profiles.loc["u4"].to_dict() == {
        "news": "medium",
        "t0": "no",
        "t1": "medium",
        "t2": "no",
    }
    assert len(set(Cord(3).fit_predict(profiles))) == 3


@pytest.mark.parametrize("with_config", [False, True])
def test_a_table_with_only_anonymous_ids_merges_at_a_later_login(tmp_path, with_config):
    rows = (f"d{n % 60},t{n % 3},{START + n}\n" for n in range(600))
    (tmp_path / "a.csv").write_text("anonymous_id,topic,ts\n" + "".join(rows))
    (tmp_path / "b.csv").write_text(f"user,anonymous_id,topic,ts\nanna,d2,t0,{START + 999}\n")
    if with_config:
        (tmp_path / "cordstream.toml").write_text(cordstream("init", "a.csv", cwd=tmp_path).stdout)
    cordstream("fit", "a.csv", cwd=tmp_path), cordstream("fit", "b.csv", cwd=tmp_path)
    found = json.loads(cordstream("lookup", "anna", "--explain", "--json", cwd=tmp_path).stdout)
    assert found["explain"]["profile"]["t2"] == "absolute"
