"""Telling a file's format by its content, whatever its name."""

import re

from cordstream.profiles.settings import FileFormat
from cordstream.schema.errors import InputError
from cordstream.transports.files.streams import Input

_MAGIC: dict[bytes, FileFormat] = {
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "xlsx",
    b"SQLite format 3\0": "sqlite",
}
_LOG_LINE = re.compile(
    rb'(?:\S+ +){3}.*?(?:\[\d+/\w+/\d+:[^\]]*\] "|[ }]"[A-Za-z]+ \S+ HTTP/[\d.]+")'
)
_SEQUENCE = re.compile(rb"\s*\d+([ \t]+\d+)*\s*")


def format_of(file: Input) -> FileFormat:
    head = file.head(16)
    for magic, kind in _MAGIC.items():
        if head.startswith(magic):
            return kind
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("is an xls or an encrypted workbook; save it as plain xlsx or CSV")
    lines = next(file.lines(8192), ([], None))[0][:50]
    if not lines:
        raise InputError("is empty")
    if b"\0" in lines[0]:
        raise file.misencoded(1)
    return _text_format([line.lstrip(b" ") for line in lines], file.name)


def _text_format(lines: list[bytes], name: str) -> FileFormat:
    if re.match(rb"\[\s*(\{|$)", lines[0]) or lines[0].strip() == b"{":
        raise InputError("JSON needs one object on each line; `jq -c '.[]'` converts an array")
    if 2 * sum(line.startswith(b"{") for line in lines) >= len(lines):
        return "jsonl"
    if any(line[:8].lower() == b"#fields:" for line in lines):
        return "w3c"
    if any(map(_LOG_LINE.match, lines)):
        return "log"
    if any(line.count(b"\t") == 130 and re.search(rb"\t\d{4}-\d\d-\d\d ", line) for line in lines):
        return "snowplow"
    if ".seq." in f"{name.lower()}." or (
        lines[0].startswith(b"%") and _SEQUENCE.fullmatch(lines[-1])
    ):
        return "seq"
    return "csv"


def holds_messages(file: Input, kind: FileFormat) -> bool:
    return kind == "jsonl" and any("levels" in record for record in file.first_objects(8192))
