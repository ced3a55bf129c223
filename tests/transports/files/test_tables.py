import bz2
import csv
import gzip
import io
import json
import lzma
import sqlite3
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import lz4.frame
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from cordstream.schema.errors import InputError
from cordstream.transports.files import containers, limits

SCHEMA = """[schema]
levels = ["low", "medium", "high"]
topics = ["news", { name = "stars", levels = [1, 2, 3] }]
"""
HEADER = ["user", "news", "stars"]
ROWS = [["007", "low", 3], ["7", "high", 1], ["é", None, 2], ["u4", "medium", None]]
PROFILES = {"007": [0, 2], "7": [2, 0], "é": [255, 1], "u4": [1, 255]}
CSV = "user,news,stars\n007,low,3\n7,high,1\né,,2\nu4,medium,\n"


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", data)
    return buffer.getvalue()


def parquet(**columns):
    columns = columns or dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def database(script="", suffix=""):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'create table "a ""b" (user text primary key, news, stars) {suffix}')
        db.executemany('insert into "a ""b" values (?, ?, ?)', ROWS)
        db.executescript(script)
        return db.serialize()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, lz4.frame.compress, zstandard.compress]
SAVED = {
    "clean": CSV,
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "blank rows": "\n" + CSV.replace("\n", "\n\n,,\n  \n"),
    "title": "Readers, March\n\n" + CSV,
    "padded title": "Readers,,\n" + CSV,
    "separator hint": "sep=;\n" + CSV.replace(",", ";"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "case": CSV.replace("news", "NEWS").replace("low", "Low").replace("user", "User ID"),
    "spaces": CSV.replace(",", " , "),
    "decimals": CSV.replace("3", "3.0"),
    "decimal commas": CSV.replace(",", ";").replace("3", "3,0"),
    "NA": CSV.replace(",,", ",NA,").replace(",\n", ",N/A\n"),
    "question marks": CSV.replace(",,", ",?,"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CSV.splitlines()),
    "JSON lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "Parquet": parquet(),
    "Parquet, gzipped": gzip.compress(parquet()),
    "xlsx": workbook(About=[["See the next"]], Data=[["Readers"], [], HEADER, *ROWS]),
    "SQLite": database(),
    "zip": zipped(CSV),
    **{pack.__module__: pack(CSV.encode()) for pack in COMPRESSORS},
}


@pytest.mark.parametrize("config", [SCHEMA, ""], ids=["configured", "inferred"])
@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, how, config):
    result = read(SAVED[how], config)
    assert (result.profiles, result.rejections) == (PROFILES, [])


@pytest.mark.parametrize("how", ["clean", "gzip", "Parquet", "xlsx", "SQLite"])
def test_stdin(read, monkeypatch, how):
    data = SAVED[how].encode() if how == "clean" else SAVED[how]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read(Path("-")).profiles == PROFILES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_the_option(read, encoding):
    with pytest.raises(InputError, match=r"line [14] is not utf-8 text; set input\.encoding"):
        read(CSV.encode(encoding))
    assert read(CSV.encode(encoding), f"input.encoding = '{encoding}'").profiles == PROFILES


@pytest.mark.parametrize("block", [7, limits.BLOCK_CHARS])
def test_rejections_give_the_line_in_the_file(read, monkeypatch, block):
    monkeypatch.setattr(limits, "BLOCK_CHARS", block)
    text = CSV + '\n"two\nlines",low,1\nu5,lots,1\nu6,low\n,low,1\nu7,low,1\nTotal,,9\n'
    result = read(text, SCHEMA)
    assert result.profiles == PROFILES | {"two\nlines": [0, 0], "u7": [0, 0]}
    assert result.rejections == [
        (9, "'news': 'lots' is not one of 'low', 'medium', 'high'"),
        (10, "2 cells, where the table has 3"),
        (11, "no user id"),
        (13, "a row of totals"),
    ]
    assert (result.source.accepted, result.source.rejected, result.source.progress) == (6, 4, 1)


@given(st.lists(st.text("a ,;\"\n'é", max_size=6), min_size=1, max_size=8), st.integers(1, 40))
def test_any_cell_that_the_csv_module_writes_comes_back(read, cells, block):
    rows = [[f"<{at}{cell}>", "low", 1, cell] for at, cell in enumerate(cells)]
    csv.writer(text := io.StringIO()).writerows([[*HEADER, "remark"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "BLOCK_CHARS", block)
        assert list(read(text.getvalue(), SCHEMA).profiles) == [row[0] for row in rows]


def test_rows_without_ids_keep_their_numbers_past_a_rejected_one(read):
    result = read("news,stars\nlow,1\nlow\n\nlots,1\nhigh,3\nhigh,1\n", SCHEMA)
    assert (list(result.profiles), result.source.numbered) == (["1", "4", "5"], True)


def test_a_question_named_like_an_id_is_no_id(read):
    result = read("device,news\n" + "phone,low\ntablet,high\n" * 5)
    assert (result.topics, len(result.profiles)) == (["device", "news"], 10)


def test_a_level_on_the_last_of_many_rows_is_inferred(read, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_CHARS", 1000)
    rows = "".join(f"u{n},{'low' if n % 2 else 'medium'}\n" for n in range(500))
    assert read(f"id,news\n{rows}last,high\n").profiles["last"] == [2]


def test_no_header_and_two_headers(read):
    assert read("low,1\nhigh,2\nlow,2\n").topics == ["column_1", "column_2"]
    survey = "id,Seen it?,Rate them,\n,Response,Han,Leia\na,yes,1,2\nb,no,2,1\n"
    assert read(survey).topics == ["Seen it?", "Han", "Leia"]


def test_scores_fall_in_equal_bands(read):
    schema = "[schema]\nlevels = ['a', 'b', 'c', 'd', 'e']\ntopics = ['news', 'art']"
    scores = ["0", "0.19", "0.2", "0.6", "0.99", "1", "NA"]
    rows = "".join(f"u{at},{score},1\n" for at, score in enumerate(scores))
    profiles = read(f"user,news,art\n{rows}", schema).profiles
    assert list(profiles.values()) == [[rank, 4] for rank in (0, 0, 1, 3, 4, 4, 255)]
    result = read(f"user,news,art\n{rows}x,1.5,1\n", f"input.scores = true\n{schema}")
    assert result.rejections == [(9, "'news': '1.5' is not a score from 0 to 1")]


def test_labels_are_kept_beside_the_valid_rows(read):
    result = read("user,news,kind\na,low,x \nb,low\nc,high,y\n", keep="Kind")
    assert (result.topics, [[*kept] for kept in result.source.kept]) == (["news"], [["x", "y"]])


def test_a_ts_column_dates_the_profiles(read):
    assert read("user,news,ts\na,low,1700000000001\nb,high,\n").ts == {
        "a": 1_700_000_000_001,
        "b": 1_800_000_000_000,
    }


def test_long_tables(read):
    text = "user,topic,level\na,news,low\nb,Stars,3\na,news,high\nb,art,1\nc,stars,9\nc,news,low\n"
    result = read(text, SCHEMA)
    assert result.profiles == {"a": [2, 0], "b": [0, 2], "c": [0, 255]}
    assert [line for line, _ in result.rejections] == [6]
    assert "not in the schema: 'art'" in result.notes
    assert read(text, f"input.absent = 'unknown'\n{SCHEMA}").profiles["a"] == [2, 255]


def test_a_long_table_is_told_from_clicks_by_its_third_column(read):
    result = read("user,topic,liking\na,news,low\na,art,high\nb,news,high\n")
    assert (result.topics, result.profiles) == (["art", "news"], {"a": [1, 0], "b": [0, 1]})


def test_parquet_types(read):
    data = parquet(
        user=[12345678901234.0, 7.0],
        news=pa.array(["low", None]).dictionary_encode(),
        stars=[float("nan"), 2.0],
        tags=[["a"], []],
    )
    assert read(data, SCHEMA).profiles == {"12345678901234": [0, 255], "7": [255, 1]}


@pytest.mark.parametrize("suffix", ["", "without rowid"])
@pytest.mark.parametrize("table", ['a "b', "everyone"])
def test_sqlite_is_read_over_several_ranges(read, monkeypatch, suffix, table):
    monkeypatch.setattr(containers, "_PYTHON_CELLS", 1)
    data = database('create view everyone as select * from "a ""b"', suffix)
    result = read(data, f"input.table = '{table}'\n{SCHEMA}")
    assert (result.profiles, result.source.accepted) == (PROFILES, 4)


def disordered():
    """A table whose first and last rows have changed places in their page."""
    data = bytearray(database())
    pointers = slice(4096 + 8, 4096 + 16)
    first, *middle, last = (data[pointers][at : at + 2] for at in range(0, 8, 2))
    data[pointers] = b"".join([last, *middle, first])
    return bytes(data)


REFUSED = {
    "keys are out of order": disordered(),
    "is empty": "\n \n",
    "holds no profiles": "user,news,stars\n",
    "no column 'stars' for that topic; did you mean 'star'": CSV.replace("stars", "star"),
    "several columns are named 'news'": "user,news,stars,news\na,low,1,high\n",
    "5 of 9 rows are unreadable\n  line 6: ": CSV + "x,lots,1\n" * 5,
    "line 3: a quote opens": CSV.replace("high", '"high\nand more'),
    "line 2: a quote opens": CSV.replace("low", '"low\n').replace("medium", '"medium"'),
    "line 6 is over 1,048,576 characters": CSV + "x" * 2**20 + "x\na,low,1\n",
    "5,001 columns": "a," * 5000 + "b\n",
    "one object on each line": '[{"user": "a"}]',
    "set input.table to one of": database("create table other (x)"),
    "not readable as Parquet": parquet()[:-20],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(read, message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message], SCHEMA)


@pytest.mark.parametrize("pack", [*COMPRESSORS, zipped])
def test_a_truncated_file_is_never_a_success(read, pack):
    data = pack((CSV + "".join(f"u{n},low,1\n" for n in range(30_000))).encode())
    with pytest.raises(InputError, match="truncated or corrupt"):
        read(data[: len(data) * 9 // 10], SCHEMA)


def test_compression_bombs(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1000)
    with zipfile.ZipFile(book := io.BytesIO(SAVED["xlsx"]), "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("xl/more.xml", bytes(10**7))
    for bomb in (bz2.compress(CSV.encode() + b"\n" * 10**6), book.getvalue()):
        with pytest.raises(InputError, match="expands to over 500 times"):
            read(bomb, SCHEMA)


@pytest.mark.parametrize(
    "how", ["quotes", "JSON lines", "Parquet", "xlsx", "SQLite", "zip", "gzip"]
)
@given(data=st.data())
def test_damage_gives_rejections_or_an_input_error(read, how, data):
    content = bytearray(SAVED[how].encode() if isinstance(SAVED[how], str) else SAVED[how])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content) - 1))
        content[at : at + 1] = data.draw(st.binary(min_size=1, max_size=1) | st.just(b'"\n,'))
    with suppress(InputError):
        source = read(bytes(content), data.draw(st.sampled_from([SCHEMA, ""]))).source
        assert source.accepted >= max(source.rejected, 1)
