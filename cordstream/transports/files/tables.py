"""Opening a file of any tabular format."""

from cordstream.profiles.settings import FileFormat, InputSettings
from cordstream.schema.errors import InputError
from cordstream.transports.files.containers import ParquetTable, SheetTable, SqliteTable
from cordstream.transports.files.delimited import DelimitedTable
from cordstream.transports.files.formats import format_of, holds_messages
from cordstream.transports.files.lines import JsonTable, LogTable, SnowplowTable, W3cTable
from cordstream.transports.files.streams import Input
from cordstream.transports.files.table import Table

_TABLES: dict[str, type[Table]] = {
    "csv": DelimitedTable,
    "jsonl": JsonTable,
    "parquet": ParquetTable,
    "xlsx": SheetTable,
    "sqlite": SqliteTable,
    "log": LogTable,
    "w3c": W3cTable,
    "snowplow": SnowplowTable,
}


def table_in(file: Input, settings: InputSettings, kind: FileFormat | None = None) -> Table:
    kind = kind or settings.format or format_of(file)
    if kind not in _TABLES or holds_messages(file, kind):
        raise InputError("holds profiles, and no rows of the kind that is needed here")
    return _TABLES[kind](file, settings)
