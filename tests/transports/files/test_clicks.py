import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cordstream.config import Config
from cordstream.schema.errors import InputError
from cordstream.transports.files import open_source
from tests.support.data import (
    MSNBC,
    counts_of_views,
    msnbc,
    msnbc_views,
    public_file,
    scaled_levels,
)

SCHEMA = "[schema]\nlevels = [0, 1, 2, 3, 4]\ntopics = ['news', 'sports']\n[events]\n"
EXACT = SCHEMA + "edges = [1, 2, 3, 4]\n"
KEY = "key = '0123456789abcdef'\n"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


def hit(client, path, minute=0, status=200, method="GET", agent=None):
    time = f"01/Jul/1995:{minute // 60:02}:{minute % 60:02}:00 -0400"
    line = f'{client} - - [{time}] "{method} {path} HTTP/1.0" {status} 12'
    return f'{line} "-" "{agent}"\n' if agent else f"{line}\n"


def everything(path):
    with open_source(str(path), Config(), 1_800_000_000_000) as source:
        batches = list(source.batches())
    ids = np.concatenate([np.array(batch.ids.tolist()).astype(int) for batch in batches])
    return source, ids, np.concatenate([batch.levels for batch in batches])


def test_msnbc_replayed_as_clicks_gives_the_profiles_of_the_sequences(tmp_path):
    sequences, ids, levels = everything(public_file(MSNBC))
    assert (ids == np.arange(1, 989_819)).all()
    assert (levels == scaled_levels(counts_of_views(*msnbc_views()))).all()
    light = np.bincount(msnbc_views()[0]) <= 32
    assert (levels == msnbc())[light].all()

    users, topics = msnbc_views()
    order = np.random.default_rng(0).permutation(len(users))
    names = pa.array(sequences.schema.names).take(topics[order])
    pyarrow.csv.write_csv(pa.table({"user": users[order] + 1, "topic": names}), tmp_path / "clicks")
    clicks, replayed_ids, replayed = everything(tmp_path / "clicks")
    columns = [clicks.schema.names.index(name) for name in sequences.schema.names]
    assert (clicks.accepted, clicks.rejected) == (4_698_794, 0)
    assert (np.sort(replayed_ids) == ids).all()
    assert (replayed[:, columns] == levels[replayed_ids - 1]).all()


def test_sequences_follow_the_schema_and_number_past_bad_lines(read):
    result = read("% topics\nsports art news\n% users\n1 1 3\n4\n\n3 x\n2\n3\t3 3\n", EXACT)
    assert result.profiles == {"1": [1, 2], "4": [0, 0], "5": [3, 0]}
    assert [line for line, _ in result.rejections] == [5, 7]


def test_messages_are_read_without_a_config(read):
    lines = ['{"user": "a", "levels": {"news": "high"}}', "", "{", '{"user": "b", "levels": {}}']
    result = read("\n".join(lines))
    assert result.source.schema.topics[0].levels == ("no", "high")
    assert (result.profiles, result.rejections[0].place) == ({"a": [1], "b": [0]}, 3)


def test_a_log_counts_only_pages_served_to_people(read):
    log = [
        hit("a", "/news/1?x=a.gif"),
        hit("a", "/News/", 1, 304, agent=BROWSER),
        "www.example.org:80 " + hit("a", "/sports.html", 2),
        hit("a", "/news/logo.GIF?v=2"),
        hit("a", "/news/2", status=404),
        hit("a", "/news/2", method="POST"),
        hit("b", "/news/1", agent="Mozilla/5.0 (compatible; Googlebot/2.1)"),
        hit("c", "/news/1"),
        hit("c", "/robots.txt", status=404),
        "a - - [01/Jul\n",
    ]
    result = read("".join(log), EXACT + "pseudonymise = false")
    assert (result.profiles, result.ts) == ({"a": [2, 1]}, {"a": 804_571_320_000})
    assert result.rejections == [(10, "not a line of an access log in any known format")]
    assert "2 errors and redirects, 1 not GET, 1 assets, 1 by robots" in result.notes
    assert len(read("".join(log), EXACT + "keep_robots = true").profiles) == 3


def test_addresses_never_come_out(read):
    log = hit("192.0.2.1", "/news") + hit("2001:db8::1", "/sports")
    keyless, keyed = read(log), read(log, SCHEMA + KEY)
    assert (list(keyless.profiles), keyless.source.numbered) == (["1", "2"], True)
    assert all(re.fullmatch("[0-9a-f]{24}", user) for user in keyed.profiles)
    assert (
        read(hit("2001:db8::1", "/sports"), SCHEMA + KEY).profiles.items() < keyed.profiles.items()
    )
    assert not read(log, SCHEMA + KEY.replace("0", "x")).profiles.keys() & keyed.profiles.keys()


def test_visits(read):
    short, long = [200, 201], range(300, 451, 30)
    log = "".join(hit("a", "/news/1", minute) for minute in (*short, 60, 0, 30, *long))
    log += hit("a", "/sports/rare", 31)
    config = SCHEMA + "edges = [1, 3, 4, 6]\npseudonymise = false\n"
    visits = read(log, config + "per_visit = true").profiles
    assert visits == {"a@804571200000": [2, 1], "a@804583200000": [1, 0], "a@804589200000": [4, 0]}
    cleaned = read(log, config + "max_visit = '2h'\nmin_visit_views = 3\nmin_page_views = 6")
    assert cleaned.profiles == {"a": [2, 0]}
    assert "8 in visits too short or too long, 1 of rare pages" in cleaned.notes


def test_dwell_from_a_field_or_from_gaps(read):
    text = "user,topic,ts,seconds\na,news,1700000000,120\na,sports,1700000120,\n"
    for key in ("dwell = 'seconds'", "dwell_from_gaps = true"):
        assert read(text, EXACT + key).profiles == {"a": [3, 1]}


def test_quantiles_become_edges_that_give_the_same_profiles(read):
    text = "user,topic\n" + "".join(f"u{n},news\n" * n for n in range(1, 101))
    result = read(text, SCHEMA + "quantiles = [0.5, 0.8, 0.95]")
    news = [levels[0] for levels in result.profiles.values()]
    assert np.bincount(news).tolist() == [0, 50, 30, 15, 5]
    assert read(text, SCHEMA + re.search("edges = .*", result.notes)[0]).profiles == result.profiles


def test_segment_events_need_no_config(read):
    page = {"type": "page", "anonymousId": "anon", "timestamp": "2024-03-01T10:00:00.250Z"}
    events = [
        page | {"messageId": "1", "properties": {"url": "https://a.example/news/1"}},
        page | {"messageId": "1", "properties": {"url": "https://a.example/news/1"}},
        page | {"messageId": "2", "userId": 7, "context": {"page": {"path": "/sports/1"}}},
        page | {"messageId": "3", "type": "identify", "properties": None},
    ]
    result = read("\n".join(map(json.dumps, events)))
    assert (result.topics, result.profiles) == (["news", "sports"], {"7": [1, 1]})
    assert result.ts["7"] == 1_709_287_200_250


def test_snowplow_events_need_no_config(read):
    cells = {3: "2024-03-01 10:00:00.000", 5: "page_view", 15: "d1", 29: "http://a.example/news/1"}
    rows = [cells, cells | {5: "page_ping"}, cells | {12: "known", 30: 'a " in a title'}]
    lines = ["\t".join(row.get(at, "") for at in range(131)) for row in rows]
    result = read("\n".join([*lines, "short\tline"]))
    assert (result.profiles, result.rejections[0].place) == ({"known": [2]}, 4)


def test_a_warehouse_export_falls_back_on_the_anonymous_id(read):
    text = "user_id,anonymous_id,timestamp,url\n,d1,,/news\nu2,d2,1700000000,/news\n"
    assert read(text).ts == {"d1": 1_800_000_000_000, "u2": 1_700_000_000_000}


def test_templates_join_columns(read):
    config = "time = '{day}/{month}/{year}'\ntime_format = '%d/%m/%Y'\nhalf_life = '1d'"
    text = "year,month,day,user,topic\n" + "2008,4,1,a,news\n" * 4 + "2008,4,2,a,sports\n"
    assert read(text, EXACT + config).profiles == {"a": [2, 1]}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("half_life = '1d'", "set events.time"),
        ("user = 'usr'", "no column 'usr' for events; did you mean 'user'"),
        ("edges = [1, 2]", "needs 4 values"),
        ("rules = { x = 'sprots' }", "did you mean 'sports'"),
        ("rules = { '*' = '' }", "holds no profiles; events not counted: 1 dropped by a rule"),
    ],
)
def test_refusals_name_the_cause(read, config, message):
    with pytest.raises(InputError, match=message):
        read("user,topic\na,news\n", SCHEMA + config)


@pytest.mark.parametrize(
    "sound",
    [
        hit("a", "/news", agent=BROWSER) * 2,
        "user,url,ts\na,/news,2024-03-01T10:00:00Z\nb,/sports,1700000000\n",
        "% topics\nnews sports\n1 2\n2\n",
        '{"user": "a", "levels": {"news": 1}}\n{"user": "b", "levels": [0, 2]}\n',
    ],
)
@given(data=st.data())
def test_damage_gives_rejections_or_an_input_error(read, sound, data):
    at = data.draw(st.integers(0, len(sound)))
    noise = data.draw(st.binary(max_size=3) | st.text('"[]\\ ,\n-9e', max_size=4).map(str.encode))
    content = sound[:at].encode() + noise + sound[at + data.draw(st.integers(0, 9)) :].encode()
    with suppress(InputError):
        source = read(content, data.draw(st.sampled_from(["", SCHEMA + "per_visit = true"]))).source
        assert source.accepted >= max(source.rejected, 1)
