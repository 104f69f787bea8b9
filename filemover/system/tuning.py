"""Sets up a new process for moving files."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MIB = 2**20


@contextmanager
def starting() -> Iterator[None]:
    """For the imports, which make many objects and no garbage: the collector skips them all."""
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(50_000, 2, 10)  # More than a batch makes, and frees by itself.
    gc.enable()
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        # glibc would hoard freed chunks for each thread, or else map fresh pages for each chunk.
        mallopt(_M_ARENA_MAX, 2)
        mallopt(_M_MMAP_THRESHOLD, 4 * _MIB)
        mallopt(_M_TRIM_THRESHOLD, 8 * _MIB)
