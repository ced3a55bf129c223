"""The `kernel` decorator, and the few operations that numba needs to be taught.

A kernel is a loop over arrays that its caller allocates. It checks no bounds, so its wrapper
validates first. It may use the kernels and constants of any module that its own imports, and a
change to one of those compiles it again. With `NUMBA_BOUNDSCHECK=1` and an empty cache, every
access is checked, the vector operations of `ops` included.

With `NUMBA_DISABLE_JIT=1` numba is never imported and the same source runs as plain Python,
which answers for one user sooner than the compiler loads.
"""

import math
import os
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]


# Without numba's runtime (`_nrt`), passing an array costs no atomic reference count.
# No C code calls a kernel, so none needs a wrapper for that.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. It releases the GIL and may not allocate."""
    if not (numba := _numba()):
        return function
    from cordstream.compiled.cache import cache_folder

    # numba reads this setting when a function is decorated. Other libraries keep their own.
    theirs, folder = numba.config.CACHE_DIR, cache_folder(function)
    numba.config.CACHE_DIR = str(folder or theirs)
    try:
        return cast(Function, numba.njit(function, cache=bool(folder), nogil=True, **_OPTIONS))
    finally:
        numba.config.CACHE_DIR = theirs


def subroutine[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Part of a kernel. It compiles sooner than a kernel, since Python needs no way to call it."""
    if numba := _numba():
        numba.extending.register_jitable(**_OPTIONS, **options)(function)
    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine so small, or so often called, that each caller gets its own copy."""
    return subroutine(function, forceinline=True)


def _numba() -> Any:
    if os.environ.get("NUMBA_DISABLE_JIT") == "1":
        return None
    import numba.extending

    import cordstream.compiled.lowering  # noqa: F401

    return numba


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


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
