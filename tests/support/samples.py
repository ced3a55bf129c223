"""Made-up files as publishers have them. Those of events all hold the same three readers."""

import csv
import json
from pathlib import Path

from cordstream.config import parse_config
from cordstream.transports.files import open_source
from cordstream.transports.files.template import config_text

FOLDER = Path(__file__).parents[1] / "transports/files/inputs"
NOW = 1_800_000_000_000
OTHERS = ("qualtrics", "survey", "forms", "ts-seconds", "kafka-keys")
OF_EVENTS = sorted(path.name for path in FOLDER.iterdir() if not path.name.startswith(OTHERS))
THREE_READERS = [
    [("news", "high")],
    [("news", "little"), ("sports", "medium")],
    [("weather", "little")],
]
# The same views, each as a reader's number and a path.
VIEWS = [(1, f"/news/{n}") for n in range(4)] + [(2, "/sports/4"), (2, "/sports/5")]
VIEWS += [(2, "/news/6"), (3, "/weather/7")]


def init(path):
    with open_source(str(path), parse_config(""), NOW) as source:
        return config_text(source, parse_config(""))


def derive(path, config):
    """Each user's levels by name, and the source."""
    with open_source(str(path), parse_config(config), NOW) as source:
        rows = [
            pair
            for batch in source.batches()
            for pair in zip(batch.ids.strings(), batch.levels.tolist(), strict=True)
        ]
    return {user: source.schema.describe(ranks) for user, ranks in rows}, source


def interests(profiles):
    return sorted(sorted(p for p in levels.items() if p[1] != "no") for levels in profiles.values())


def messages(path):
    """The file's events, as a producer would send them."""
    text = path.read_text()
    if path.suffix not in (".csv", ".tsv"):
        return [line.encode() for line in text.splitlines()]
    dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if path.suffix == ".tsv" else {}
    return [json.dumps(row).encode() for row in csv.DictReader(text.splitlines(), **dialect)]
