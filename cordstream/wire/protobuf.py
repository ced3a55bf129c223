"""Protobuf messages, read by the text of their schema."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cordstream.wire.schemas import Reader, library, pack

_MAIN = "the-message.proto"
_COMPILE_S = 20
# Confluent's registry knows these without being given them. They hold only notes on fields.
_BUILT_IN = {
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"""
}


def protobuf_reader(text: str, imports: Mapping[str, str]) -> Reader:
    pool = library("google.protobuf.descriptor_pool").DescriptorPool()
    files = library("google.protobuf.descriptor_pb2").FileDescriptorSet()
    for file in files.FromString(_compiled({**_BUILT_IN, **imports, _MAIN: text})).file:
        pool.Add(file)
    class_of = library("google.protobuf.message_factory").GetMessageClass
    types = list(pool.FindFileByName(_MAIN).message_types_by_name.values())

    def reader(message: bytes, start: int) -> bytes:
        """Before the payload comes the way to its type, through the schema's nested messages."""
        numbers, nested = _zigzag_numbers(message, start), types
        (steps, start), kind = next(numbers), types[0]
        for _ in range(steps):
            index, start = next(numbers)
            kind, nested = nested[index], nested[index].nested_types
        return pack(_plain(class_of(kind).FromString(message[start:])))

    return reader


def _compiled(texts: Mapping[str, str]) -> bytes:
    library("grpc_tools")
    with tempfile.TemporaryDirectory(prefix="cordstream-") as scratch:
        folder = Path(scratch).resolve()
        for name, text in texts.items():
            if not (path := (folder / name).resolve()).is_relative_to(folder):
                raise ValueError(f"it imports {name!r}, which is no relative path")
            if not name.startswith("google/protobuf/"):  # the compiler has its own
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")
        options = ["-I.", "--include_imports", "--descriptor_set_out=compiled", _MAIN]
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_S)
        if done.returncode:
            raise ValueError(done.stderr.decode(errors="replace").strip())
        return (folder / "compiled").read_bytes()


def _zigzag_numbers(data: bytes, at: int) -> Iterator[tuple[int, int]]:
    """Each with the place after it."""
    while True:
        number = shift = 0
        while not shift or data[at - 1] > 127:
            number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
        yield number >> 1, at


def _plain(message: Any) -> Any:
    """The library's own conversion would turn a 64-bit time into text."""
    kind = message.DESCRIPTOR
    if kind.full_name == "google.protobuf.Timestamp":
        return message.seconds * 1000 + message.nanos // 10**6
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    if kind.file.name == "google/protobuf/struct.proto":
        return library("google.protobuf.json_format").MessageToDict(message)
    given = dict(message.ListFields())
    for field in kind.fields:
        # The wire leaves out a plain `false`, a first choice and an empty map, yet they count.
        silent = field.type in (field.TYPE_BOOL, field.TYPE_ENUM) or _is_map(field)
        if silent and not field.has_presence and field.name != "suppress":
            given.setdefault(field, getattr(message, field.name))
    return {field.name: _field(field, value) for field, value in given.items()}


def _field(field: Any, value: Any) -> Any:
    if _is_map(field):
        return {key: _item(field.message_type.fields[1], value[key]) for key in value}
    return [_item(field, one) for one in value] if field.is_repeated else _item(field, value)


def _item(field: Any, value: Any) -> Any:
    if field.enum_type:
        return choice.name if (choice := field.enum_type.values_by_number.get(value)) else value
    return _plain(value) if field.message_type else value


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)
