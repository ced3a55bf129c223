"""Tables inside binary files: Parquet, xlsx and SQLite. A row's place is its number."""

import sqlite3
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from cordstream.profiles.columns import Chunk, Column, cell_text, from_values
from cordstream.profiles.settings import InputSettings
from cordstream.profiles.words import Names, column_for, listed
from cordstream.schema.errors import InputError, shorten
from cordstream.transports.files import limits
from cordstream.transports.files.streams import Input, check_expansion
from cordstream.transports.files.table import HEAD_ROWS, Table, check_width, find_header

_PYTHON_CELLS = 500_000  # in a chunk, where each is an object


class ParquetTable(Table):
    """The fields of a struct are columns with dotted names."""

    def __init__(self, file: Input, settings: InputSettings) -> None:
        import pyarrow.parquet

        super().__init__(file, settings)
        with _readable_as("Parquet"):
            reader = pyarrow.parquet.ParquetFile(
                file.plain_path(),
                buffer_size=2**20,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            self._reader = file.cleanup.enter_context(reader)
            fields = _flattened(reader.schema_arrow.empty_table()).schema
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            if any(group.total_byte_size > limits.MAX_ROW_GROUP_BYTES for group in groups):
                raise InputError("a row group is over 4 GiB; write smaller ones")
        check_width(len(fields))
        lists = [field.name for field in fields if pa.types.is_nested(field.type)]
        topics = column_for("topic", lists)
        self.names = [f.name for f in fields if f.name not in lists or f.name == topics]
        parents = {name.rsplit(".", up)[0] for name in fields.names for up in (1, 2, 3)}
        self._nested = Names(sorted({*lists, *parents} - {*self.names}))

    def find(self, name: str) -> str | None:
        """A list or a struct is read only if it is asked for, and then as JSON."""
        place = self._nested.find(name)
        return super().find(name) or (None if place is None else self._nested.names[place])

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        done, rows = 0, min(limits.batch_rows(len(names), 2**21), 65536)
        with _readable_as("Parquet"):
            for batch in self._reader.iter_batches(rows, columns=names, use_threads=False):
                found = _columns(pa.Table.from_batches([batch]))
                places = np.arange(done + 1, (done := done + len(batch)) + 1)
                self.file.progress = done / max(self._reader.metadata.num_rows, done)
                yield Chunk({name: _plain(found[name].combine_chunks()) for name in names}, places)


def _flattened(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _columns(table: Any) -> dict[str, Any]:
    """By their dotted names, at every depth."""
    found = dict(zip(table.column_names, table.columns, strict=True))
    nested = any(map(pa.types.is_struct, table.schema.types))
    return found | _columns(table.flatten()) if nested else found


def _plain(column: Column) -> Column:
    """Numbers and times stay as they are; all else becomes text."""
    column.validate(full=True)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_floating(kind):  # as text, a long id would gain an exponent
        values = column.to_numpy(zero_copy_only=False).astype(np.float64)
        unknown = np.isnan(values)
        if (unknown | (values == np.rint(values)) & (np.abs(values) < 2**53)).all():
            return pa.array(np.where(unknown, 0, values).astype(np.int64), mask=unknown)
        return pa.array(values, mask=unknown)
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return from_values(column.to_pylist(), structured=True)


class SheetTable(Table):
    """One sheet of a workbook. A formula counts as the value that was saved with it."""

    def __init__(self, file: Input, settings: InputSettings) -> None:
        from python_calamine import CalamineWorkbook

        super().__init__(file, settings)
        with _readable_as("xlsx"), file.plain_path().open("rb") as stream:
            _check_parts(zipfile.ZipFile(stream))
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            given = _chosen(settings, book.sheet_names)
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in ([given] if given else book.sheet_names)
            )
            self._sheet = max(sheets, key=lambda sheet: sum(map(bool, chain(*_head(sheet)))))
        check_width(self._sheet.width)
        self.names, self._skipped, self.notes = find_header(_head(self._sheet), settings)
        if not given and len(book.sheet_names) > 1:
            name = shorten(self._sheet.name)
            self.notes.append(f"read only the fullest sheet, {name} (input.table)")

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        rows, done = islice(_rows(self._sheet), self._skipped, None), self._skipped
        while some := list(islice(rows, limits.batch_rows(len(self.names), _PYTHON_CELLS))):
            cells = dict(zip(self.names, zip(*some, strict=True), strict=False))
            filled = np.array([any(map(_is_filled, row)) for row in some])
            places = np.arange(done + 1, (done := done + len(some)) + 1)
            self.file.progress = done / max(self._sheet.total_height, done)
            yield Chunk({name: from_values(cells[name]) for name in names}, places).where(filled)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    return sheet.iter_rows() if sheet.height else iter(())


def _head(sheet: Any) -> list[list[str]]:
    rows = [list(map(cell_text, row)) for row in islice(_rows(sheet), HEAD_ROWS)]
    width = max((at for row in rows for at, cell in enumerate(row, 1) if cell), default=0)
    return [row[:width] for row in rows]


def _is_filled(cell: Any) -> bool:
    return bool(str(cell).strip())


def _check_parts(archive: zipfile.ZipFile) -> None:
    """zipfile stops a part at its stated size, so the statement can be trusted."""
    parts = archive.infolist()
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("a zip archive must hold one file, or be an xlsx workbook")
    check_expansion(
        sum(part.compress_size for part in parts), sum(part.file_size for part in parts)
    )
    held = sum(part.file_size for part in parts if "/worksheets/" not in part.filename)
    if held > limits.MAX_XLSX_PART_BYTES:
        raise InputError("the workbook's shared text is over 256 MiB; save the sheet as CSV")


class SqliteTable(Table):
    """Read by ranges of the key, so that no long read holds up the database's writers."""

    def __init__(self, file: Input, settings: InputSettings) -> None:
        super().__init__(file, settings)
        with _readable_as("SQLite"):
            address = f"{file.plain_path().absolute().as_uri()}?mode=ro"
            connection = sqlite3.connect(address, uri=True, check_same_thread=False)
            self._db = file.cleanup.enter_context(closing(connection))
            listing = "select name, type, wr from pragma_table_list where schema = 'main'"
            found = {name: rest for name, *rest in self._db.execute(listing)}
            names = sorted(name for name in found if not name.startswith("sqlite_"))
            if not (name := _chosen(settings, names) or (names[0] if len(names) == 1 else "")):
                raise InputError(f"set input.table to one of its tables: {listed(names) or 'none'}")
            query = "select name, pk from pragma_table_xinfo(?) where hidden != 1"
            columns = self._db.execute(query, [name]).fetchall()
        self.names, self._table = [column for column, _ in columns], _quoted([name])
        kind, without_rowid = found[name]
        primary = [column for column, place in sorted(columns, key=lambda c: c[1]) if place]
        self._key = [] if kind != "table" else primary if without_rowid else ["_rowid_"]

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        done, self.file.progress = 0, None
        with _readable_as("SQLite"):
            for rows in self._ranges(names, limits.batch_rows(len(names) + 4, _PYTHON_CELLS)):
                columns = dict(zip(names, map(from_values, zip(*rows, strict=True)), strict=False))
                yield Chunk(columns, np.arange(done + 1, (done := done + len(rows)) + 1))

    def _ranges(self, names: Sequence[str], size: int) -> Iterator[list[Any]]:
        select = f"select {_quoted([*names, *self._key])} from {self._table}"
        if not self._key:  # a view
            cursor = self._db.execute(select)
            yield from iter(lambda: cursor.fetchmany(size), [])
            return
        key, passed = _quoted(self._key), set()
        order = f"order by {key} limit {size}"
        after = f"{select} where ({key}) > ({', '.join('?' * len(self._key))}) {order}"
        rows = self._db.execute(f"{select} {order}").fetchall()
        while rows:
            if (last := rows[-1][len(names) :]) in passed or None in last:
                raise InputError("the table's keys are out of order: the database is corrupt")
            passed.add(last)
            yield rows
            rows = self._db.execute(after, last).fetchall()


def _quoted(names: Iterable[str]) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def _chosen(settings: InputSettings, names: list[str]) -> str | None:
    if settings.table is None:
        return None
    if (place := Names(names).find(settings.table)) is None:
        raise InputError(f"no table or sheet {shorten(settings.table)}; there are {listed(names)}")
    return names[place]


@contextmanager
def _readable_as(kind: str) -> Iterator[None]:
    """The libraries raise nearly any exception on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"not readable as {kind}: {shorten(str(error), 160)}") from None
