"""A file or a pipe, decompressed, that can be read from its start more than once."""

import bz2
import gzip
import io
import lzma
import os
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, compress, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from cordstream.compiled import Array
from cordstream.schema.errors import InputError
from cordstream.transports.files import limits
from cordstream.wire.envelopes import opened

_PIECE = 1024 * 1024
_DAMAGE = (
    EOFError,
    OSError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
)


class Block(NamedTuple):
    """Whole lines in UTF-8, each ended by a line feed."""

    data: bytes
    first_line: int
    lines: int


class Input:
    """`-` is stdin. What is read from a pipe is kept in a nameless temporary file."""

    def __init__(self, path: str, encoding: str = "utf-8") -> None:
        self.name = "stdin" if path == "-" else path
        self.progress: float | None = None
        self.cleanup = ExitStack()
        self._path, self._encoding = path, encoding
        try:
            file = sys.stdin.buffer if path == "-" else self._own(Path(path).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from None
        self._pipe: IO[bytes] | None = None
        self._piped = path == "-" or not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        if self._piped:
            self._pipe, file = file, self._own(tempfile.TemporaryFile())  # noqa: SIM115
        self._file = file

    def head(self, size: int) -> bytes:
        """The first bytes, after decompression."""
        with self._open() as (stream, _):
            return stream.read(size)

    def blocks(self, lenient: bool = False, chars: int = limits.BLOCK_CHARS) -> Iterator[Block]:
        """The text. Unless `lenient`, a byte that is foreign to the encoding stops the read."""
        encoding = self._encoding
        if encoding.lower().replace("_", "-") in ("utf-8", "utf8"):
            encoding = "utf-8-sig"
        line, size = 1, 0
        with self._open() as (stream, cursor):
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
            try:
                while piece := text.read(min(chars, limits.BLOCK_CHARS)):
                    piece += text.readline(limits.MAX_LINE_CHARS)
                    _check_lines(piece, line)
                    data = piece.encode(errors="surrogateescape" if lenient else "strict")
                    self._advance(cursor, size := size + len(data))
                    data = data if data.endswith(b"\n") else data + b"\n"
                    lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                    yield Block(data, line, lines)
                    line += lines
            except UnicodeEncodeError as error:
                raise self.misencoded(line + error.object.count("\n", 0, error.start)) from None
            except UnicodeError:
                raise self.misencoded(line) from None

    def lines(self, chars: int = limits.BLOCK_CHARS) -> Iterator[tuple[list[bytes], Array]]:
        """The lines that are not blank, in blocks, with their numbers. Any byte may be in one."""
        for block in self.blocks(lenient=True, chars=chars):
            lines = block.data.split(b"\n")[:-1]
            filled = np.fromiter(map(bool, map(bytes.strip, lines)), bool, len(lines))
            if filled.any():
                yield list(compress(lines, filled)), np.flatnonzero(filled) + block.first_line

    def first_objects(
        self, chars: int = 256 * 1024, opening: bool = True
    ) -> Iterator[dict[str, Any]]:
        """The JSON objects among the first lines, or those in their envelopes."""
        for lines, _ in islice(self.lines(chars), 1):
            for line in chain.from_iterable(map(opened, lines)) if opening else lines:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    yield msgspec.json.decode(line, type=dict)

    def misencoded(self, line: int) -> InputError:
        return InputError(
            f"line {line} is not {self._encoding} text; set input.encoding, or give `init` "
            '--encoding (Excel saves "cp1252", or "utf-16" as Unicode text)'
        )

    def plain_path(self) -> Path:
        """An uncompressed file with the content, for the formats that are not read in order."""
        with self._open() as (stream, cursor):
            if not self._piped and getattr(stream, "raw", None) is cursor:
                return Path(self._path)
            copy = self._own(tempfile.NamedTemporaryFile(prefix="cordstream-"))  # noqa: SIM115
            while piece := stream.read(_PIECE):
                copy.write(piece)
                self._advance(cursor, copy.tell())
            copy.flush()
            return Path(copy.name)

    def read_at(self, position: int, size: int) -> bytes:
        while self._pipe and self._file.tell() < position + size:
            if piece := self._pipe.read(_PIECE):
                self._file.write(piece)
                self._file.flush()
            else:
                self._pipe = None
        return os.pread(self._file.fileno(), size, position)

    def size(self) -> int:
        self.read_at(2**62, 0)
        return os.fstat(self._file.fileno()).st_size

    def _own(self, file: Any) -> IO[bytes]:
        self.cleanup.enter_context(file)
        return file  # type: ignore[no-any-return]

    def _advance(self, cursor: _Cursor, expanded: int) -> None:
        check_expansion(cursor.tell(), expanded)
        self.progress = None if self._pipe else min(cursor.tell() / max(self.size(), 1), 1)

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], _Cursor]]:
        cursor = _Cursor(self)
        try:
            with _decompressed(io.BufferedReader(cursor, 64 * 1024)) as stream:
                yield stream, cursor
        except _DAMAGE as error:
            raise InputError(f"truncated or corrupt: {error}") from None


def check_expansion(compressed: int, expanded: int) -> None:
    if expanded > limits.FREE_EXPANSION_BYTES + limits.MAX_EXPANSION * compressed:
        raise InputError(
            f"expands to over {limits.MAX_EXPANSION} times its size; if that is meant, "
            "decompress it first"
        )


def _check_lines(piece: str, line: int) -> None:
    start = 0
    while len(piece) - start > limits.MAX_LINE_CHARS:
        if (end := piece.rfind("\n", start, start + limits.MAX_LINE_CHARS + 1)) < 0:
            break
        start = end + 1
    last = len(piece) - piece.rfind("\n") - 1
    if len(piece) - start > limits.MAX_LINE_CHARS or last >= limits.MAX_LINE_CHARS:
        line += piece.count("\n", 0, start)
        raise InputError(f"line {line} is over {limits.MAX_LINE_CHARS:,} characters long")


def _decompressed(file: io.BufferedReader) -> Any:
    magic = file.peek(10)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
        return bz2.open(file)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if magic.startswith(b"\x04\x22\x4d\x18"):
        import lz4.frame

        return lz4.frame.open(file)
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return zstd.open(file)
    if magic.startswith(b"Obj\x01"):
        from cordstream.transports.files.avro import as_json_lines

        return as_json_lines(file)
    if magic.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(members := [name for name in members if not name.endswith("/")]) == 1:
            return archive.open(members[0])
        file.seek(0)  # a workbook, perhaps
    return file


class _Cursor(io.RawIOBase):
    """One reader's position in an Input."""

    def __init__(self, source: Input) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else self._source.size()
        if not 0 <= offset < 2**62:
            raise OSError("a position lies outside the file")
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._source.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
