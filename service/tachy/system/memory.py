"""Giving freed memory back to the system."""

import ctypes
import threading
import time

TRIM_SECONDS = 2
LARGE_BYTES = 4 << 20
"""A larger block goes back as soon as it is freed. A clip's is smaller, and is reused."""
KEPT_BYTES = 16 << 20
"""Free at the top of a heap, until the next trim."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def give_back_freed_memory() -> None:
    """From now on. Left alone, glibc keeps the holes in its heaps, which grow with each new peak."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    libc.mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)

    def trim() -> None:
        while True:
            time.sleep(TRIM_SECONDS)
            libc.malloc_trim(ctypes.c_size_t(0))

    threading.Thread(target=trim, name="tachy-trim", daemon=True).start()
