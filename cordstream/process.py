"""Settings for the processes that are ours alone: the command line's, and the HTTP workers."""

import gc
import os


def tune(collect_every: int) -> None:
    """Call this before NumPy is imported. The collector runs after so many new objects."""
    # Our matrices are small, and idle BLAS threads would spin on the cores that lookups need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator would keep a second store of freed memory beside NumPy's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # A batch makes thousands of objects and no cycles, which the collector would walk in vain.
    gc.set_threshold(collect_every, 5, 5)
    # glibc hands freed memory back, to be faulted in again by the next batch, unless it has seen
    # a larger block freed (mallopt(3), M_MMAP_THRESHOLD). This one is never touched.
    bytes(31 * 2**20)
