"""Profiles from files: tables, click events, access logs, sequences and profile messages.

A file's content tells its format, whatever its name. pyarrow loads only for those that need it.
"""

import re
from contextlib import ExitStack

from cordstream.config import Config
from cordstream.profiles.settings import FileFormat
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema
from cordstream.transports.files.source import Request, Source, naming
from cordstream.transports.files.streams import Input

__all__ = ["Source", "open_source"]

_MAGIC: dict[bytes, FileFormat] = {
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "xlsx",
    b"SQLite format 3\0": "sqlite",
}
_LOG_LINE = re.compile(rb'(\S+ ){3,4}\[\d+/\w+/\d+:[^\]]*\] "')
_SEQUENCE = re.compile(rb"\s*\d+([ \t]+\d+)*\s*")


def open_source(
    path: str,
    config: Config,
    now_ms: int,
    stored: Schema | None = None,
    keep: str | None = None,
    stored_max_views: int | None = None,
) -> Source:
    """Open `path`, or stdin for `-`. The schema is the config's, else `stored`, else inferred.

    `keep` names a column of a wide table that is no topic, and is collected in `Source.kept`.
    """
    with naming("stdin" if path == "-" else path), ExitStack() as on_failure:
        file = Input(path, config.input.encoding)
        on_failure.push(file.cleanup)
        schema = config.schema.build() if config.schema else stored
        source = _open(Request(file, config, now_ms, schema, keep, stored_max_views))
        if keep is not None and not source.keeps_labels:
            raise InputError("a column of labels needs a wide table, with a row for each user")
        on_failure.pop_all()
        return source


def _open(request: Request) -> Source:
    kind = request.config.input.format or _format(request.file)
    if kind == "seq":
        from cordstream.transports.files.sequences import SequenceSource

        return SequenceSource(request)
    if kind == "jsonl" and any("levels" in record for record in request.file.first_objects(8192)):
        from cordstream.transports.files.messages import MessageSource

        return MessageSource(request)
    from cordstream.transports.files.layouts import open_table

    return open_table(request, kind)


def _format(file: Input) -> FileFormat:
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
    if any(map(_LOG_LINE.match, lines)):
        return "log"
    if any(line.count(b"\t") == 130 and re.search(rb"\t\d{4}-\d\d-\d\d ", line) for line in lines):
        return "snowplow"
    if ".seq." in f"{name.lower()}." or (
        lines[0].startswith(b"%") and _SEQUENCE.fullmatch(lines[-1])
    ):
        return "seq"
    return "csv"
