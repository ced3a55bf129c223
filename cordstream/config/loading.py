"""From TOML and `CORDSTREAM_SECTION__KEY` variables to a checked `Config`."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from cordstream.config.sections import Config
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.units import Secret

DEFAULT_FILE = Path("cordstream.toml")
_PREFIX = "CORDSTREAM_"


def load_config(path: Path | None = None, environ: Mapping[str, str] = os.environ) -> Config:
    """Read `path`, or `cordstream.toml` if there is one. The environment overrides either."""
    if path is None and not DEFAULT_FILE.exists():
        return parse_config("", environ)
    path = path or DEFAULT_FILE
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"), environ)
    except (InputError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None


def parse_config(text: str, environ: Mapping[str, str] | None = None) -> Config:
    try:
        raw = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}{_odd_letter(text, str(error))}") from None
    root = _config_type()
    for name, value in (environ or {}).items():
        if name.startswith(_PREFIX) and "__" in name:
            section, _, key = name.removeprefix(_PREFIX).lower().partition("__")
            if isinstance(table := raw.setdefault(section, {}), dict):
                table[key] = _from_variable(value, _keys(_keys(root).get(section)).get(key))
    _resolve(raw, root, "")
    try:
        return msgspec.convert(raw, Config, dec_hook=lambda kind, value: kind.parse(value))
    except msgspec.ValidationError as error:
        raise InputError(_explained(str(error), raw)) from None


def _explained(error: str, raw: Any) -> str:
    """The key, what is wrong with its value, and what it is for."""
    if not (found := re.fullmatch(r"(?s)(.*) - at `\$\.(.*)`", error)):
        return error
    kind: Any = _config_type()
    for key in found[2].split("."):
        kind, raw = _keys(kind).get(key), raw.get(key) if isinstance(raw, dict) else None
    kinds = list(alternatives(kind))
    choices = [repr(v) for one in kinds if isinstance(one, inspect.LiteralType) for v in one.values]
    plain = (inspect.IntType, inspect.FloatType, inspect.BoolType)
    numeric, cause = any(isinstance(one, plain) for one in kinds), found[1]
    if numeric and isinstance(raw, str) and re.fullmatch(r"[0-9.]+|true|false", raw.strip()):
        cause = f"write {raw.strip()} without quotes"
    elif choices and cause.startswith("Invalid enum"):
        cause = f"{shorten(raw)} is not {'a number, or ' * numeric}one of {', '.join(choices)}"
    return f"{found[2]}: {cause}"


def _odd_letter(text: str, error: str) -> str:
    """Text that was copied from a page often has letters that only look like spaces or quotes."""
    line = re.search(r"line (\d+)", error)
    for letter in text.split("\n")[int(line[1]) - 1 if line else -1]:
        if not letter.isascii() and unicodedata.category(letter) in ("Zs", "Cf", "Pi", "Pf"):
            return f"; that line has a {unicodedata.name(letter).lower()}, so type it again"
    return ""


@cache
def _config_type() -> inspect.Type:
    return inspect.type_info(Config)


def alternatives(kind: inspect.Type | None) -> Iterator[inspect.Type]:
    """What a type may be, without its annotations."""
    if isinstance(kind, inspect.Metadata):
        yield from alternatives(kind.type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from alternatives(member)
    elif kind is not None:
        yield kind


def _keys(kind: inspect.Type | None) -> dict[str, inspect.Type]:
    tables = [one for one in alternatives(kind) if isinstance(one, inspect.StructType)]
    return {field.encode_name: field.type for table in tables for field in table.fields}


def _from_variable(text: str, kind: inspect.Type | None) -> Any:
    """A variable is TOML where the key takes more than text, as in `12` or `["a", "b"]`."""
    textual = (inspect.StrType, inspect.CustomType, inspect.NoneType)
    if not all(isinstance(one, textual) for one in alternatives(kind)):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {text}")["value"]
    return text


def _resolve(value: Any, kind: inspect.Type, where: str) -> None:
    """Refuse unknown keys, and read each secret that is given as `KEY_file`."""
    for one in alternatives(kind):
        if isinstance(one, inspect.CollectionType) and isinstance(value, list):
            for item in value:
                _resolve(item, one.item_type, where)
    if not isinstance(value, dict) or not (keys := _keys(kind)):
        return
    for key in list(value):
        secret = key.removesuffix("_file")
        if key in keys:
            _resolve(value[key], keys[key], f"{where}{key}.")
        elif inspect.CustomType(Secret) in alternatives(keys.get(secret)):
            value[secret] = _read_secret(value.pop(key), where + key)
        else:
            raise InputError(f"unknown key {where}{key}{_nearest_key(key, keys)}")


def _nearest_key(key: str, keys: Mapping[str, inspect.Type]) -> str:
    sections = _keys(_config_type())
    elsewhere = [name for name, section in sections.items() if key in _keys(section)]
    return suggest(key, keys) or (
        f"; it belongs in [{elsewhere[0]}]" if elsewhere else suggest(key, keys, cutoff=0)
    )


def _read_secret(path: Any, key: str) -> str:
    try:
        return Path(str(path)).read_text(encoding="utf-8").strip()
    except (OSError, ValueError) as error:
        raise InputError(f"{key}: cannot read {path}: {type(error).__name__}") from None
