"""The `kernel` decorator, and the few operations that numba needs to be taught.

A kernel is a loop over arrays that its caller allocates. It checks no bounds, so its wrapper
validates first. numba's cache misses edits to a callee in another file; kernels therefore call
only their own file's kernels and this package's operations.

With `NUMBA_DISABLE_JIT=1` numba is never imported and the same source runs as plain Python,
which answers for one user sooner than the compiler loads.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on its first call. It releases the GIL and may not allocate."""
    return _compile(function, forceinline=False)


def inline(function: Function) -> Function:
    """A kernel so small, or so often called, that each caller gets its own copy."""
    return _compile(function, forceinline=True)


def _compile(function: Function, forceinline: bool) -> Function:
    if os.environ.get("NUMBA_DISABLE_JIT") == "1":
        return function
    import numba

    import cordstream.compiled.lowering  # noqa: F401

    # Without numba's runtime (`_nrt`), passing an array costs no atomic reference count.
    compiled = numba.njit(
        function, nogil=True, error_model="numpy", forceinline=forceinline, _nrt=False
    )
    with suppress(RuntimeError):  # no folder is writable: compile at each start
        compiled.enable_caching()
    return cast(Function, compiled)


def on_first_compile(notify: Callable[[], object]) -> None:
    """Call `notify` once, if some kernel turns out not to be in the cache."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, _event: object) -> None:
            if not self.told:
                self.told = True
                notify()

        def on_end(self, _event: object) -> None:
            pass

    event.register("numba:compile", Listener())
