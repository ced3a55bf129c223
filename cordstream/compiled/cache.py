"""Where numba keeps a module's compiled kernels.

numba checks only a kernel's own file for changes, and would keep code whose callee an upgrade has
changed. So each module's folder is named by a hash of its source and of all that it imports.
"""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_IMPORT = re.compile(rb"^ *(?:from|import) ([\w.]+)", re.MULTILINE)


def cache_folder(function: Callable[..., Any]) -> Path | None:
    """None if no folder is writable, and the kernel has to be compiled at each start."""
    source = Path(function.__code__.co_filename)
    return _folder(source, root=source.parents[function.__module__.count(".")])


@cache
def _folder(source: Path, root: Path) -> Path | None:
    digest = hashlib.sha256(b"".join(map(_text, sorted(_with_imports(source, root)))))
    name = f"{source.stem}-{digest.hexdigest()[:16]}"
    chosen = [Path(given)] if (given := os.environ.get("NUMBA_CACHE_DIR")) else []
    for base in (*chosen, source.parent / "__pycache__", user_cache_path("cordstream")):
        with suppress(OSError):
            (base / name).mkdir(parents=True, exist_ok=True)
            if os.access(base / name, os.W_OK):
                return base / name
    return None


def _with_imports(source: Path, root: Path) -> set[Path]:
    found, waiting = {source}, [source]
    while waiting:
        new = _imports(waiting.pop(), root) - found
        found |= new
        waiting += new
    return found


@cache
def _imports(source: Path, root: Path) -> frozenset[Path]:
    """The files of its own package that a file imports."""
    package = source.relative_to(root).parent.parts[:1]
    modules = {tuple(name.decode().split(".")) for name in _IMPORT.findall(_text(source))}
    own = [root.joinpath(*parts) for parts in modules if parts[: len(package)] == package]
    files = (file for path in own for file in (path.with_suffix(".py"), path / "__init__.py"))
    return frozenset(filter(Path.is_file, files))


@cache
def _text(source: Path) -> bytes:
    return source.read_bytes()
