"""Each file reader at a usual size and at ten times that, and `derive` beside pandas."""

import json
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import fastavro
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.json
import pyarrow.parquet

from ._harness import medians, rate, table

TOPICS = np.array([f"topic{t:02}" for t in range(17)], object)
LEVELS = np.array(["no", "little", "medium", "high", "absolute"], object)
SCHEMA = f"[schema]\nlevels = {LEVELS.tolist()}\ntopics = {TOPICS.tolist()}\n"
AUDIENCE = 20_000  # of the event files at both sizes: their memory grows with users alone
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"

# A process of its own for each file, so that the peak is that reader's. The peak is Linux's
# VmHWM, since getrusage starts from the parent's.
READ = """
import re, sys, time
from pathlib import Path
from cordstream.config import load_config
from cordstream.transports.files import open_source

def read(path):
    with open_source(path, load_config(Path(sys.argv[1])), time.time_ns() // 10**6) as source:
        for _ in source.batches():
            pass
    return source.accepted

read(sys.argv[2])
start = time.perf_counter()
rows = read(sys.argv[3])
seconds, status = time.perf_counter() - start, Path("/proc/self/status")
peak = re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1] if status.exists() else 0
print(rows, seconds, peak)
"""
DERIVE = "from cordstream.cli.main import main; main()"
PANDAS = """
import sys
import numpy as np, pandas as pd
events = pd.read_csv(sys.argv[1], engine="pyarrow", dtype={"user": "str", "topic": "category"})
users = events["user"].astype("category")
counts = events.groupby([users, "topic"], observed=True).size().unstack(fill_value=0)
latest = events.groupby(users, observed=True)["ts"].max()
levels = np.digitize(counts.to_numpy(), [1, 2, 4, 8]).tolist()
profiles = pd.DataFrame({"user": counts.index, "levels": levels, "ts": latest.to_numpy()})
profiles.to_json(sys.stdout, orient="records", lines=True)
"""


def wide(rows: int) -> pd.DataFrame:
    ranks = np.random.default_rng(0).geometric(0.7, (len(TOPICS), rows)).clip(max=5) - 1
    columns = {t: pd.Categorical.from_codes(r, LEVELS) for t, r in zip(TOPICS, ranks, strict=True)}
    return pd.DataFrame({"user": "u" + pd.RangeIndex(rows).astype(str), **columns})


def clicks(rows: int, users: int = AUDIENCE) -> pd.DataFrame:
    """In order of time, so that the users are interleaved."""
    rng = np.random.default_rng(0)
    user = rng.integers(0, users, rows)
    topic = pd.Categorical.from_codes((user + rng.geometric(0.6, rows)) % len(TOPICS), TOPICS)
    ts = 1_700_000_000_000 + 20 * np.arange(rows)
    return pd.DataFrame({"user": "u" + pd.Index(user).astype(str), "topic": topic, "ts": ts})


def write_long(path: Path, rows: int) -> None:
    levels = pd.Categorical.from_codes(np.arange(rows) % 5, LEVELS)
    clicks(rows).drop(columns="ts").assign(level=levels).to_csv(path, index=False)


def write_xlsx(path: Path, rows: int) -> None:
    book, frame = openpyxl.Workbook(write_only=True), wide(rows)
    sheet = book.create_sheet()
    for row in [frame.columns.tolist(), *frame.to_numpy().tolist()]:
        sheet.append(row)
    book.save(path)


def write_sqlite(path: Path, rows: int) -> None:
    with closing(sqlite3.connect(path)) as database:
        wide(rows).to_sql("profiles", database, index=False)


def write_sequences(path: Path, rows: int) -> None:
    lines = "".join(f"{1 + n % 17} {1 + n % 5} 1 1 {1 + n % 3}\n" for n in range(1000))
    path.write_text(f"% topics\n{' '.join(TOPICS)}\n{lines * (rows // 1000)}")


def lines_of(template: str, header: str = "") -> Callable[[Path, int], None]:
    def write(path: Path, rows: int) -> None:
        with path.open("w") as file:
            file.write(header)
            for n, (user, topic, ts) in enumerate(clicks(rows).itertuples(index=False)):
                fields = {"n": n, "user": user, "topic": topic, "ts": ts, "page": n % 5000}
                file.write(
                    template % (fields | {"minute": n // 3000 % 60, "hex": int(user[1:])}) + "\n"
                )

    return write


def as_parquet(write_lines: Callable[[Path, int], None]) -> Callable[[Path, int], None]:
    def write(path: Path, rows: int) -> None:
        write_lines(path, rows)
        pyarrow.parquet.write_table(pyarrow.json.read_json(path), path)

    return write


def write_avro(path: Path, rows: int) -> None:
    kinds = {"user": "string", "topic": "string", "ts": "long"}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    with path.open("wb") as file:
        schema = {"type": "record", "name": "Click", "fields": fields}
        fastavro.writer(file, schema, clicks(rows).to_dict("records"))


URL = "/%(topic)s/%(page)d"
SEGMENT = {"type": "page", "anonymousId": "%(user)s", "messageId": "m%(n)d"}
SEGMENT |= {"timestamp": "2024-03-01T10:%(minute)02d:00.000Z", "properties": {"url": URL}}
SNOWPLOW = {3: "2024-03-01 10:%(minute)02d:00.000", 5: "page_view", 6: "m%(n)d", 15: "%(user)s"}
SNOWPLOW |= {29: URL, 77: BROWSER}
LOG = f'%(user)s - - [01/Mar/2024:10:%(minute)02d:00 +0000] "GET {URL} HTTP/1.1" 200 512'
ADDRESS, TIME = "2001:db8::%(hex)x", "2024-03-01T10:%(minute)02d:00Z"
BALANCER = (
    f'h2 {TIME} lb {ADDRESS}:4 10.0.0.8:80 0 0 0 200 200 1 9 "GET {URL} HTTP/2.0" "{BROWSER}"'
)
W3C = f"2024-03-01 10:%(minute)02d:00 {ADDRESS} GET {URL} 200"
REQUEST = {"client_ip": ADDRESS, "method": "GET", "uri": URL, "headers": {"User-Agent": [BROWSER]}}
CADDY = {"ts": TIME, "status": 200, "request": REQUEST}
PARAMETERS = {"page_title": "A title", "page_location": URL, "source": "direct", "engaged": "1"}
GA4 = {"event_name": "page_view", "user_pseudo_id": "%(user)s", "event_timestamp": "%(ts)d000"}
GA4["event_params"] = [{"key": k, "value": {"string_value": v}} for k, v in PARAMETERS.items()]
POSTHOG = {"uuid": "m%(n)d", "event": "$pageview", "distinct_id": "%(user)s", "timestamp": TIME}
POSTHOG["properties"] = {"$current_url": URL, "$raw_user_agent": BROWSER, "$is_identified": False}
ROW = {"id": "%(n)d", "user_id": "%(user)s", "url": URL, "ts": TIME}

READERS: dict[str, tuple[int, Callable[[Path, int], object]]] = {
    "sequences": (500_000, write_sequences),
    "messages": (50_000, lines_of('{"user": "u%(n)d", "levels": {"%(topic)s": "high"}}')),
    "wide CSV": (100_000, lambda path, rows: wide(rows).to_csv(path, index=False)),
    "wide JSON lines": (
        20_000,
        lambda p, rows: wide(rows).to_json(p, orient="records", lines=True),
    ),
    "Parquet": (200_000, lambda path, rows: wide(rows).to_parquet(path)),
    "xlsx": (10_000, write_xlsx),
    "SQLite": (30_000, write_sqlite),
    "long CSV": (300_000, write_long),
    "events CSV": (300_000, lambda path, rows: clicks(rows).to_csv(path, index=False)),
    "Segment JSON": (50_000, lines_of(json.dumps(SEGMENT | {"context": {"userAgent": BROWSER}}))),
    "Snowplow TSV": (30_000, lines_of("\t".join(SNOWPLOW.get(at, "") for at in range(131)))),
    "access log": (50_000, lines_of(f'{LOG} "-" "{BROWSER}"')),
    "access log behind proxies": (50_000, lines_of(f'{LOG} "-" "{BROWSER}" "{ADDRESS}, 10.0.0.5"')),
    "load balancer log": (50_000, lines_of(BALANCER)),
    "W3C log": (50_000, lines_of(W3C, "#Fields: date time c-ip cs-method cs-uri-stem sc-status\n")),
    "Caddy JSON": (50_000, lines_of(json.dumps(CADDY))),
    "GA4 JSON": (30_000, lines_of(json.dumps(GA4))),
    "GA4 Parquet": (30_000, as_parquet(lines_of(json.dumps(GA4)))),
    "PostHog JSON": (50_000, lines_of(json.dumps(POSTHOG))),
    "Debezium JSON": (50_000, lines_of(json.dumps({"op": "c", "after": ROW}))),
    "events Avro": (50_000, write_avro),
}


def reader_rows(folder: Path, config: Path) -> Iterator[list[str]]:
    for name, (usual, write) in READERS.items():
        files = {rows: folder / str(rows) for rows in (1000, usual, 10 * usual)}
        for rows, path in files.items():
            write(path, rows)
        cells = [name, f"{usual:,}"]
        for rows in (usual, 10 * usual):
            command = [sys.executable, "-c", READ, config, files[1000], files[rows]]
            read, seconds, peak = subprocess.check_output(command).split()
            assert int(read) == rows, f"{name}: read {int(read)} of {rows} rows"
            cells += [rate(rows, float(seconds)), f"{int(peak) >> 10} MiB" if int(peak) else "?"]
        for path in files.values():
            path.unlink()
        yield cells


def derive_row(folder: Path, config: Path) -> list[str]:
    """Whole processes, from a CSV file to JSON lines, at the size of the MSNBC data."""
    events, ours, theirs = folder / "events.csv", folder / "ours", folder / "theirs"
    clicks(4_700_000, 1_000_000).to_csv(events, index=False)

    def job(output: Path, *arguments: str | Path) -> Callable[[], None]:
        def start() -> None:
            with output.open("wb") as file:
                command = [sys.executable, "-c", *arguments]
                subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)

        return start

    jobs = job(ours, DERIVE, "derive", events, "--config", config), job(theirs, PANDAS, events)
    fast, slow = medians(*jobs, rounds=3)
    assert profiles(ours) == profiles(theirs), "the two disagree"
    return ["4,700,000", f"{fast:.2f} s", f"{slow:.2f} s", f"{slow / fast:.1f}×"]


def profiles(path: Path) -> dict[str, tuple[int, bytes]]:
    """Of every tenth user."""
    found, ranks = {}, {level: rank for rank, level in enumerate(LEVELS)}
    for message in (
        json.loads(line) for line in path.read_text().splitlines() if '0",' in line[:20]
    ):
        if isinstance(levels := message["levels"], dict):
            levels = [ranks[levels.get(topic, "no")] for topic in TOPICS]
        found[message["user"]] = message["ts"], bytes(levels)
    assert found, f"no profiles in {path.name}"
    return found


def run() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (config := folder / "cordstream.toml").write_text(SCHEMA)
        header = ["Reader", "Rows", "Rows a second", "Peak memory", "At ten times", "Peak memory"]
        table(header, reader_rows(folder, config))
        table(["Events", "`derive`", "pandas group-by", "Speed-up"], [derive_row(folder, config)])
