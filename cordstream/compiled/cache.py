"""numba's cache of compiled kernels, with a wider test of freshness and a quicker start."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

_PACKAGE = Path(__file__).parents[1]
_STAMPS: dict[str, bytes] = {}  # by module


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba looks at a kernel's own file only, and would keep code that an upgrade has changed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first setting up the compiler, which takes longer than most commands' work."""
        return self._load_overload(signature, context)


def _stamp(function: Callable[..., Any]) -> bytes:
    """Of its file, and of the files whose kernels that one imports."""
    if function.__module__ not in _STAMPS:
        callees = [v.py_func for v in function.__globals__.values() if isinstance(v, Dispatcher)]
        others = {_stamp(callee) for callee in callees if callee.__module__ != function.__module__}
        own = Path(function.__code__.co_filename).read_bytes()
        _STAMPS[function.__module__] = _digest([own, _shared_sources(), *sorted(others)])
    return _STAMPS[function.__module__]


@cache
def _shared_sources() -> bytes:
    """The operations and the constants that any kernel may have compiled into it."""
    paths = [path for name in ("compiled", "schema") for path in (_PACKAGE / name).glob("*.py")]
    return _digest([path.read_bytes() for path in sorted(paths)])


def _digest(parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()
