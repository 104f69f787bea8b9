"""The settings for a new process, and whether the machine has room for a second."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MIB = 2**20


def has_spare_core() -> bool:
    return len(os.sched_getaffinity(0)) > 1


@contextmanager
def starting() -> Iterator[None]:
    """Run the imports without the collector, since they make many objects and no garbage."""
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(100_000, 2, 10)  # A batch makes fewer objects, and frees them itself.
    gc.enable()
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        # glibc would hoard freed chunks for each thread, or else map fresh pages for each chunk.
        mallopt(_M_ARENA_MAX, 2)
        mallopt(_M_MMAP_THRESHOLD, 4 * _MIB)
        mallopt(_M_TRIM_THRESHOLD, 8 * _MIB)
